//! `lnk agent context`.

use super::console::table;
use super::{Invocation, Outcome};
use crate::context::{self, Context, Reach};
use crate::report::Report;
use crate::supervisor::client::{Client, ClientError};
use crate::supervisor::protocol::{Reply, Request};
use crate::text::count;

pub async fn run(call: &Invocation, full: bool) -> Outcome {
    let agent = call.agent()?;
    let prompt = match Client::try_ask(&agent, Request::Prompt).await? {
        Some(client) => match client.finish(call.console.steps()).await? {
            Reply::Prompt(prompt) => prompt,
            _ => return Err(ClientError::Unexpected.into()),
        },
        None => {
            let saved = context::saved(&agent)
                .map_err(Report::plain)?
                .ok_or(ClientError::NotRunning)?;
            call.console
                .note("The agent is stopped; this is from when it last ran.");
            saved
        }
    };
    let context = Context::of(&agent, prompt)?;
    if full {
        return call.console.result(&context, &context.system_prompt);
    }

    let files = context.files.iter().map(|file| {
        [
            file.name.clone(),
            format!(
                "{}, {} of {}",
                file.reach,
                file.lines_seen,
                count(file.lines, "line")
            ),
        ]
    });
    let skills = context.skills.iter().map(|skill| {
        [
            format!("Skills/{}", skill.name),
            if skill.offered {
                "offered"
            } else {
                "not offered"
            }
            .into(),
        ]
    });
    let size = format!(
        "{} bytes, about {} tokens; the system prompt has {} characters",
        context.request_bytes,
        context.request_bytes / 4,
        context.system_prompt.chars().count()
    );
    let rest = [
        ["tools".into(), context.tools.join(", ")],
        ["request".into(), size],
    ];
    let outcome = call
        .console
        .result(&context, table(files.chain(skills).chain(rest)));
    if context.files.iter().any(|file| file.reach != Reach::Whole) {
        let advice = "hint: an edit arrives after `lnk agent restart`; a file that is still cut then is too long for the harness";
        call.console.note(&call.console.for_agent(advice));
    }
    outcome
}
