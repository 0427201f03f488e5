//! `link need`: the agent asks its owner for a program, a skill or a secret.
//!
//! Nothing is looked up or downloaded before the owner's yes. Otherwise a request would be a way to
//! the network for an agent that has none.

use std::sync::Arc;

use lnk_agent::config::{Program, Secret, SecretHost, VariableName};
use lnk_agent::sync::unblock;
use lnk_agent::text::excerpt;
use lnk_agent::ui::Unattended;
use lnk_agent::{Agent, ChatKey, Remedy, Report};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_tools::Need;
use lnk_tools::programs::ProgramInstaller;
use lnk_tools::skills::{Readiness, Skills, Source};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use crate::approvals::Approvals;
use crate::outbound::Outbound;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum NeedError {
    #[error("name from 1 to {} at a time", Need::MAX_ITEMS)]
    #[diagnostic(code(invalid))]
    Count,
    #[error("a skill that you ask for must be clawhub:NAME or an https URL")]
    #[diagnostic(code(invalid))]
    NotOnWeb,
    #[error("your last request is still open; wait for that one")]
    #[diagnostic(code(conflict))]
    Pending,
    #[error("the owner said no")]
    #[diagnostic(code(denied))]
    Refused,
    #[error("no answer came from the owner")]
    #[diagnostic(code(timed_out))]
    Unanswered,
}

pub struct NeedCommand {
    pub agent: Agent,
    pub sandboxer: Sandboxer,
    pub approvals: Arc<Approvals>,
    pub outbound: Arc<Outbound>,
    /// Held from a request until it has been met or refused.
    pub open: Arc<Mutex<()>>,
}

impl NeedCommand {
    /// What the command prints. The request goes on if its caller hangs up, as a harness does with
    /// a command that waits for long.
    pub async fn run(self: Arc<Self>, chat: ChatKey, need: Need) -> Result<String, Report> {
        let open = Arc::clone(&self.open).try_lock_owned();
        let (open, runtime) = (open.map_err(|_| NeedError::Pending)?, Handle::current());
        unblock(move || {
            let _open = open;
            match need {
                Need::Programs(programs) => {
                    runtime.block_on(Box::pin(self.programs(&chat, &programs)))
                }
                Need::Skill(source) => runtime.block_on(Box::pin(self.skill(&chat, source))),
                Need::Secret { name, hosts } => self.secret(&chat, &name, hosts),
            }
        })
        .await
    }

    async fn programs(&self, chat: &ChatKey, programs: &[Program]) -> Result<String, Report> {
        check_count(programs.len())?;
        let describe = |it: &Program| format!("`{it}` from {}", it.registry);
        let wanted = Vec::from_iter(programs.iter().map(describe)).join(", ");
        self.with_approval(chat, &format!("the program {wanted}"), async {
            let installer = ProgramInstaller {
                sandboxer: &self.sandboxer,
                agent: &self.agent,
                ui: &Unattended,
            };
            let added = installer.add(programs).await?.into_iter();
            let commands = Vec::from_iter(added.flat_map(|program| program.commands));
            Ok(format!("Installed: {}.", commands.join(", ")))
        })
        .await
    }

    async fn skill(&self, chat: &ChatKey, source: Source) -> Result<String, Report> {
        if !source.is_on_web() {
            return Err(NeedError::NotOnWeb.into());
        }
        let (layout, agent, ui) = (&self.sandboxer.layout, &self.agent, &Unattended);
        self.with_approval(chat, &format!("the skill `{source}`"), async {
            let name = Skills { layout, agent, ui }.add(source).await?;
            let config = agent.config()?;
            let harness = Harness::find(layout, &self.sandboxer, &config.harness).await?;
            let readiness = Readiness::of(layout, agent, &config, &harness)?;
            let skill = readiness.named(&name).map_err(Report::io)?;
            let packages = String::from_iter(skill.install.iter().map(|it| format!(" {it}")));
            let next = (!packages.is_empty())
                .then(|| format!(" `link need program{packages}` asks for that."));
            let state = skill.state();
            Ok(format!(
                "Added the skill {name}: {state}.{}",
                next.unwrap_or_default()
            ))
        })
        .await
    }

    /// Both the agent and the owner are told how `work` ended.
    async fn with_approval(
        &self,
        chat: &ChatKey,
        wanted: &str,
        work: impl Future<Output = Result<String, Report>>,
    ) -> Result<String, Report> {
        let answer = self.approvals.ask_to_install(chat, wanted).await;
        if !answer.ok_or(NeedError::Unanswered)? {
            return Err(NeedError::Refused.into());
        }
        tracing::info!("the owner approved {wanted}");
        let outcome = work.await;
        // The details hold a registry's or a skill's own words, which must not pass for Link's.
        let news = match &outcome {
            Ok(_) => format!("The agent now has {wanted}."),
            Err(error) => {
                tracing::warn!("{}", error.message);
                let cause = error.message.replace('`', "'");
                format!("The agent did not get {wanted}: `{}`", excerpt(&cause, 500))
            }
        };
        if let Err(error) = self.outbound.send(chat, &news, &[]) {
            tracing::warn!("{}", error.message);
        }
        outcome
    }

    fn secret(
        &self,
        chat: &ChatKey,
        name: &VariableName,
        hosts: Vec<SecretHost>,
    ) -> Result<String, Report> {
        check_count(hosts.len())?;
        let command = format!("`{}`", Secret::new(hosts).command(name));
        let command = Remedy::from(command).for_shell(self.agent.name());
        let text = format!(
            "The agent asks for the secret `{name}`. Do not type it into a chat. If the hosts are \
             the right ones, run this on the agent's machine:\n\n{command}"
        );
        self.outbound.send_unasked(chat, &text, &[])?;
        Ok(format!(
            "The owner has been told how to add {name}, which takes a command on their machine. \
             Do not ask for its value."
        ))
    }
}

fn check_count(count: usize) -> Result<(), NeedError> {
    let is_readable = (1..=Need::MAX_ITEMS).contains(&count);
    is_readable.then_some(()).ok_or(NeedError::Count)
}
