//! `lnk agent context`.

use lnk_core::prompt;
use lnk_core::text::table;

use super::{Invocation, Outcome};

pub async fn run(call: &Invocation, full: bool) -> Outcome {
    let context = prompt::inspect(call.context()).await?;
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
    prompt::warn_of_shortfalls(call.context().ui, &context);
    outcome
}
