//! `lnk agent context`.

use lnk_agent::Report;
use lnk_harness::context::{Captured, ContextReport};
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request};

use super::console::table;
use super::{Invocation, Outcome};

pub async fn run(call: &Invocation, full: bool) -> Outcome {
    let agent = call.agent()?;
    let captured = match Client::try_ask(&agent, Request::Prompt).await? {
        Some(client) => match client.finish(call.console.steps()).await? {
            Reply::Prompt(captured) => captured,
            _ => return Err(ClientError::Unexpected.into()),
        },
        None => {
            let saved = Captured::saved(&agent)
                .map_err(Report::plain)?
                .ok_or(ClientError::NotRunning)?;
            call.console
                .note("The agent is stopped; this is from when it last ran.");
            saved
        }
    };
    let context = ContextReport::of(&agent, captured).map_err(Report::plain)?;
    if full {
        return call.console.result(&context, &context.system_prompt);
    }

    let files = context.files.iter().chain(&context.memory).map(|file| {
        [
            file.name.clone(),
            format!(
                "{}: {} of {} entries",
                file.reach, file.entries_seen, file.entries
            ),
        ]
    });
    let skills = context.skills.iter().map(|skill| {
        let reach = match &skill.reason {
            Some(reason) => format!("not offered: {reason}"),
            None if skill.undescribed => "offered, without its description".into(),
            None => "offered".into(),
        };
        [format!("Skills/{}", skill.name), reach]
    });
    let size = format!(
        "{} bytes, about {} tokens; the system prompt has {} characters",
        context.request_bytes,
        context.request_bytes / 4,
        context.system_prompt.chars().count()
    );
    let rest = [
        [
            "memory".into(),
            format!(
                "{} of {} entries",
                context.memory_entries_seen, context.memory_entries
            ),
        ],
        ["tools".into(), context.tools.join(", ")],
        ["request".into(), size],
    ];
    let outcome = call
        .console
        .result(&context, table(files.chain(skills).chain(rest)));
    warn_of_shortfalls(call, &context);
    outcome
}

pub fn warn_of_shortfalls(call: &Invocation, context: &ContextReport) {
    for shortfall in context.shortfalls() {
        call.console
            .note(&call.console.for_agent(&format!("warning: {shortfall}")));
    }
    for line in &context.overridden {
        call.console.note(&format!("warning: {line}"));
    }
}
