//! Putting a harness's own questions to the owner, one at a time.

use std::time::Duration;

use lnk_agent::ChatKey;
use lnk_agent::text::excerpt;
use serde_json::{Map, Value};

use super::Approvals;
use super::questions::{Accepts, Reply};
use crate::run::{Field, FieldKind, Form};

const QUESTION_TIME: Duration = Duration::from_secs(600);
const UNANSWERED: &str = "No answer came in time, so the agent goes on without one.";
const MAX_QUESTION_CHARS: usize = 3000;
const MAX_LABEL_CHARS: usize = 100;
const MAX_DESCRIPTION_CHARS: usize = 300;

impl Approvals {
    /// One question that gets no answer declines the whole form.
    pub(super) async fn fill_in(&self, chat: &ChatKey, form: Form) -> Option<()> {
        let (mut content, mut preface) = (Map::new(), form.message.as_str());
        for field in &form.fields {
            let labels = field.options.iter();
            let accepts = Accepts {
                words: labels
                    .map(|it| excerpt(&it.label, MAX_LABEL_CHARS))
                    .collect(),
                several: field.kind == FieldKind::Several,
                text: field.text_key.is_some(),
            };
            let text = worded(std::mem::take(&mut preface), field, &accepts);
            let reply = self.put(chat, text, accepts, QUESTION_TIME, UNANSWERED);
            let (key, value) = entry(field, reply.await?)?;
            content.insert(key, value);
        }
        form.submit(content);
        Some(())
    }
}

fn worded(preface: &str, field: &Field, accepts: &Accepts) -> String {
    let mut parts = Vec::from(
        [preface, &field.question]
            .map(|part| String::from_iter(part.trim().chars().take(MAX_QUESTION_CHARS))),
    );
    if parts.iter().all(String::is_empty) {
        parts.push(excerpt(&field.key, MAX_LABEL_CHARS));
    }
    let described = field.options.iter().zip(&accepts.words);
    let described = described.filter_map(|(option, label)| {
        let description = excerpt(option.description.as_ref()?, MAX_DESCRIPTION_CHARS);
        Some(format!("- {label}: {description}"))
    });
    parts.push(Vec::from_iter(described).join("\n"));
    if accepts.several {
        parts.push("You can choose several, with commas between them.".into());
    }
    if accepts.text && !accepts.words.is_empty() {
        parts.push("You can also answer in your own words.".into());
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

/// The form's key and value for the owner's reply.
fn entry(field: &Field, reply: Reply) -> Option<(String, Value)> {
    Some(match reply {
        Reply::Text(text) if field.kind == FieldKind::Number => {
            (field.key.clone(), Value::Number(text.parse().ok()?))
        }
        Reply::Text(text) => (field.text_key.clone()?, text.into()),
        Reply::Chosen(places) => {
            let chosen = places.into_iter().filter_map(|it| field.options.get(it));
            let mut values = chosen.map(|option| option.value.clone());
            let value = match field.kind {
                FieldKind::Several => values.collect(),
                FieldKind::One | FieldKind::Number => values.next()?,
            };
            (field.key.clone(), value)
        }
    })
}
