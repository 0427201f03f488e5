//! Turning schedules that are due into messages.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lnk_agent::config::Config;
use lnk_agent::config::schedule::{QUIET, Schedule};
use lnk_agent::journal::{Journal, Message, Purpose, TurnState};
use lnk_agent::schedule::{Record, Records, Run, RunOutcome};
use lnk_agent::text::{count, excerpt};
use lnk_agent::{Agent, ChatKey, Name, Published, Report, Settings, schedule};

use crate::outbound::{Outbound, is_quiet};
use crate::queue::{Accepted, MessageError, TurnQueue};

/// However the agent chains its schedules, they run no more often than this in a day.
const AGENTS_RUNS_A_DAY: usize = 200;
/// Each run pays for those before it in its thread again.
const RUNS_A_THREAD: u32 = 10;

pub struct Scheduler {
    pub agent: Agent,
    pub settings: Settings,
    pub journal: Arc<Journal>,
    pub queue: Arc<TurnQueue>,
    pub outbound: Arc<Outbound>,
}

impl Scheduler {
    /// The schedules' records. Without them no time runs twice, since the journal knows each run.
    pub fn records(&self) -> Records {
        Records::read(&self.agent).unwrap_or_else(|error| {
            self.outbound.notify_owner(&format!(
                "The schedules go on without the record of their past runs: {error}"
            ));
            Records::default()
        })
    }

    /// Runs what is due, and returns how long it is until the next. The caller keeps `records`, so
    /// that nothing is reported twice while they cannot be saved.
    pub fn run_due(
        &self,
        config: &Config,
        records: &mut Records,
    ) -> Result<Option<Duration>, Report> {
        if config.schedules.is_empty() {
            return Ok(None);
        }
        let (schedules, now) = (config.zoned_schedules(), lnk_agent::clock::now());
        records
            .schedules
            .retain(|name, _| config.schedules.contains_key(name));
        records.forget_old_runs(now);

        for (name, schedule) in &schedules {
            let may_run =
                !schedule.written.by_agent || records.agents_runs.len() < AGENTS_RUNS_A_DAY;
            let record = records.of(name, schedule, now);
            self.note_outcome(name, record)?;
            if !schedule.written.paused
                && !self.must_wait(schedule, record, now)
                && self.run_if_due(name, schedule, record, now, may_run)?
                && schedule.written.by_agent
            {
                records.agents_runs.push(now);
            }
        }
        records.save(&self.agent).map_err(Report::io)?;
        self.clear_away_reminders(records)?;
        let active = schedules
            .values()
            .filter(|schedule| !schedule.written.paused);
        let next = active
            .filter_map(|schedule| schedule.timing.next_after(now))
            .min();
        Ok(next.map(|next| next.duration_since(now).unsigned_abs()))
    }

    /// Runs a schedule now, beside its own times.
    pub fn run_now(&self, name: &Name) -> Result<Accepted, Report> {
        let now = lnk_agent::clock::now();
        let mut message =
            self.message(name, &schedule::command::find(&self.agent, name)?, now, now);
        message.source = None;
        Ok(self.accept(&message)?.ok_or(MessageError::Duplicate)?)
    }

    /// Queues a run, in a new thread if the old one has had its share.
    fn accept(&self, run: &Message) -> Result<Option<Accepted>, Report> {
        let latest = self.journal.latest(&run.chat, RUNS_A_THREAD)?;
        let runs = latest.iter().filter(|it| it.purpose == Purpose::Prompt);
        if runs.count() == RUNS_A_THREAD as usize {
            let afresh = Message::new(run.chat.clone(), "/new");
            self.queue.accept(&afresh, Purpose::NewThread)?;
        }
        self.queue.accept(run, Purpose::Prompt)
    }

    /// Whether a schedule of the agent's is due while the agent may send nothing more unasked.
    fn must_wait(&self, schedule: &Schedule, record: &Record, now: Timestamp) -> bool {
        schedule.written.by_agent
            && schedule.due(record.cursor, now).run.is_some()
            && !self.outbound.has_room_for_unasked()
    }

    /// Returns whether it ran.
    fn run_if_due(
        &self,
        name: &Name,
        schedule: &Schedule,
        record: &mut Record,
        now: Timestamp,
        may_run: bool,
    ) -> Result<bool, Report> {
        let due = schedule.due(record.cursor, now);
        let is_busy = record
            .last
            .as_ref()
            .is_some_and(|last| last.outcome.is_none());
        let run = due.run.filter(|_| may_run && !is_busy);
        let missed = due.missed + u32::from(run != due.run);
        if let Some(at) = run {
            // Its source names the time, so it is not stored twice: neither after a kill just
            // here, nor when the clock has been set back.
            let message = self.message(name, schedule, at, now);
            self.accept(&message)?;
            record.last = message.source.map(|source| Run {
                at: now,
                source,
                outcome: None,
            });
        }
        if missed > 0 {
            tracing::warn!(
                "the schedule {name} missed {}",
                count(missed as usize, "run")
            );
        }
        if missed > 0 && !schedule.timing.repeats() {
            self.outbound.notify_owner(&format!(
                "The schedule {name} could not run: {}",
                excerpt(&schedule.written.text, 300)
            ));
        }
        if missed > 0 || run.is_some() {
            (record.cursor, record.missed) = (now, record.missed.saturating_add(missed));
        }
        Ok(run.is_some())
    }

    fn message(&self, name: &Name, schedule: &Schedule, due: Timestamp, now: Timestamp) -> Message {
        Message {
            source: Some(Run::source(name, due)),
            reply_to: Some(self.destination(name, schedule)),
            quiet: Some(QUIET.into()),
            ..Message::new(
                ChatKey::schedule(name),
                &schedule.message(name.as_str(), due, now),
            )
        }
    }

    /// An answer that cannot go where the schedule says goes to the owner.
    fn destination(&self, name: &Name, schedule: &Schedule) -> ChatKey {
        let is_reached = |chat: &ChatKey| {
            self.outbound
                .check_reach(chat)
                .inspect_err(|error| {
                    tracing::warn!("the schedule {name} answers the owner: {error}")
                })
                .is_ok()
        };
        schedule
            .written
            .to
            .clone()
            .filter(is_reached)
            .unwrap_or_else(|| self.outbound.owner_chat())
    }

    /// Tells the owner of the first failure in a row.
    fn note_outcome(&self, name: &Name, record: &mut Record) -> Result<(), Report> {
        let Some(last) = record.last.as_mut().filter(|last| last.outcome.is_none()) else {
            return Ok(());
        };
        let error = match self.journal.by_source(&last.source)? {
            Some(turn) if matches!(turn.outcome.state, TurnState::Queued | TurnState::Running) => {
                return Ok(());
            }
            Some(turn) => {
                let answer = &turn.outcome.answer;
                let was_sent = turn.outcome.error.is_none() && !is_quiet(&turn, answer);
                if was_sent && record.written.by_agent {
                    self.outbound.count_unasked(answer);
                }
                turn.outcome.error
            }
            None => None,
        };
        if let Some(error) = error.as_ref().filter(|_| !record.failing) {
            self.outbound.notify_owner(&format!(
                "The schedule {name} (“{}”) failed: {}\n\nYou will not be told again until it has \
                 worked.",
                excerpt(&record.written.text, 300),
                error.message
            ));
        }
        record.failing = error.is_some();
        last.finish(error.map_or(RunOutcome::Ok, |error| RunOutcome::Failed(error.message)));
        Ok(())
    }

    /// The agent's one-offs that have run would otherwise use up its allowance.
    fn clear_away_reminders(&self, records: &Records) -> Result<(), Report> {
        let Published {
            config,
            fault: None,
        } = self.settings.published()
        else {
            return Ok(());
        };
        for (name, schedule) in config
            .schedules
            .iter()
            .filter(|(_, it)| it.written.by_agent && !it.timing.repeats())
        {
            let is_over = |record: &Record| {
                let has_run = record
                    .last
                    .as_ref()
                    .is_some_and(|last| last.outcome.is_some());
                record.written == schedule.written && (record.missed > 0 || has_run)
            };
            if records.schedules.get(name).is_some_and(is_over) {
                self.agent.config_file().set_entry(
                    "schedules",
                    name.as_str(),
                    None::<&Schedule>,
                )?;
            }
        }
        Ok(())
    }
}
