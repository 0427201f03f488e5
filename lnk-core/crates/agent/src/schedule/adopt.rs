//! Turning the jobs of an install that was made outside Link into paused schedules.

use std::collections::BTreeSet;

use link_plugin::files;
use link_plugin::stray::{Job, When};

use super::command::{ScheduleError, check_comes, check_text};
use crate::config::schedule::{Schedule, Written};
use crate::text::excerpt;
use crate::{Agent, BadName, Name};

const MAX_NAME_CHARS: usize = 30;

#[derive(Debug, Default)]
pub struct AdoptedJobs {
    pub paused: Vec<Name>,
    /// A line for each job that cannot be a schedule.
    pub not_taken: Vec<String>,
}

/// A job that was taken from `source` before is left alone, even if the user has removed it since.
pub fn adopt(agent: &Agent, source: &str, jobs: &[Job]) -> Result<AdoptedJobs, ScheduleError> {
    let mut adopted = AdoptedJobs::default();
    if jobs.is_empty() {
        return Ok(adopted);
    }
    let record = agent.private().join("adopted-jobs.json");
    let mut known: BTreeSet<String> = files::read_json(&record)?;
    let mut names = BTreeSet::from_iter(agent.config()?.schedules.into_keys());
    for job in jobs {
        let key = link_plugin::digest(format!("{source}\n{}", job.id));
        if known.contains(&key) {
            continue;
        }
        match schedule(job) {
            Ok(schedule) => {
                let name = free_name(&job.name, &names)?;
                (agent.config_file()).set_entry("schedules", name.as_str(), Some(&schedule))?;
                known.insert(key);
                agent.write(&record, serde_json::json!(known).to_string())?;
                names.insert(name.clone());
                adopted.paused.push(name);
            }
            Err(error) => {
                let line = format!("the job {}: {error}", excerpt(&job.name, 60));
                adopted.not_taken.push(excerpt(&line, 300));
            }
        }
    }
    Ok(adopted)
}

fn schedule(job: &Job) -> Result<Schedule, ScheduleError> {
    check_text(&job.text)?;
    let mut written = Written {
        text: job.text.trim().into(),
        tz: job.tz.clone(),
        between: job.between.as_deref().map(str::parse).transpose()?,
        paused: true,
        ..Written::default()
    };
    match &job.when {
        When::Cron(cron) => written.cron = Some(cron.clone()),
        When::Every(span) => written.every = Some(span.parse().map_err(ScheduleError::Interval)?),
        When::At(at) => written.at = Some(at.clone()),
    }
    let schedule = Schedule::try_from(written)?;
    check_comes(&schedule, crate::clock::now())?;
    Ok(schedule)
}

fn free_name(wanted: &str, taken: &BTreeSet<Name>) -> Result<Name, BadName> {
    let words = wanted.split(|c: char| !c.is_ascii_alphanumeric());
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let mut stem = words.join("-").to_ascii_lowercase();
    stem.truncate(MAX_NAME_CHARS);
    let stem = if stem.is_empty() {
        "job"
    } else {
        stem.trim_end_matches('-')
    };
    let (mut name, mut number) = (stem.parse()?, 1);
    while taken.contains(&name) {
        number += 1;
        name = format!("{stem}-{number}").parse()?;
    }
    Ok(name)
}
