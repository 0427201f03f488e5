//! A page of activity in words, for the terminal and for a chat.

use super::{AskedBy, Cost, Entry, HostOutcome, Page, ToolCall, ToolOutcome};
use crate::journal::TurnState;
use crate::text::{code_span, count, excerpt, local_time};
use crate::versions::ChangeKind;

const AMBIGUOUS: &str = " (or by another turn)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Terminal,
    /// Markdown, short enough for a phone.
    Chat,
}

impl Style {
    /// What someone else wrote, on one line, where it cannot pass for Link's words or for markup.
    fn quote(self, text: &str, limit: usize) -> String {
        match self {
            Self::Terminal => excerpt(text, limit * 4),
            Self::Chat => code_span(&excerpt(text, limit)),
        }
    }

    /// A line for each of the first `items`, and one for the number of the rest.
    fn list<T>(self, items: &[T], noun: &str, line: impl Fn(&T) -> String) -> Vec<String> {
        let most = match self {
            Self::Terminal => 1000,
            Self::Chat => 10,
        };
        let rest = items.len().saturating_sub(most);
        let more = (rest > 0).then(|| format!("And {}", count(rest, &format!("more {noun}"))));
        items.iter().take(most).map(line).chain(more).collect()
    }
}

impl Page {
    /// The oldest entry comes first.
    pub fn describe(&self, style: Style) -> String {
        let trimmed = "Link has dropped earlier activity, to keep the record within its size.";
        let entries = self.entries.iter().rev().map(|it| it.describe(style));
        let parts = self.trimmed.then(|| trimmed.to_owned()).into_iter();
        let text = parts.chain(entries).reduce(|all, it| all + "\n\n" + &it);
        text.unwrap_or_else(|| "There is no activity yet.".into())
    }
}

impl Entry {
    fn describe(&self, style: Style) -> String {
        let name = |text: &str| style.quote(text, 100);
        let unsure = |ambiguous| if ambiguous { AMBIGUOUS } else { "" };
        let turn = self.turn.iter();
        let mut lines = Vec::from_iter(turn.map(|it| format!("Message: {}", name(&it.message))));
        lines.extend(style.list(&self.tools, "tool call", |it| it.describe(style)));
        lines.extend(style.list(&self.files, "file", |it| {
            let verb = match it.kind {
                ChangeKind::Created => "Created",
                ChangeKind::Modified => "Modified",
                ChangeKind::Deleted => "Deleted",
            };
            let slash = if it.is_folder { "/" } else { "" };
            let path = name(&format!("{}{slash}", it.path));
            let lost = it.not_kept.map(|why| format!(" (no copy: {why})"));
            format!(
                "{verb}: {path}{}{}",
                lost.unwrap_or_default(),
                unsure(it.is_shared)
            )
        }));
        lines.extend(style.list(&self.hosts, "host", |it| {
            let verb = match it.outcome {
                HostOutcome::Reached => "Reached",
                HostOutcome::Refused => "Refused",
                HostOutcome::Unreachable => "Could not reach",
            };
            format!("{verb}: {}{}", name(&it.host), unsure(it.ambiguous))
        }));
        lines.extend(style.list(&self.secrets, "secret", |it| {
            let (secret, host) = (name(&it.name), name(&it.host));
            format!("Secret: {secret} for {host}{}", unsure(it.ambiguous))
        }));
        if self.incomplete {
            lines.push("More happened than one entry holds".into());
        }
        lines.extend(self.cost.describe());
        let marker = match style {
            Style::Terminal => "\n  ",
            Style::Chat => "\n- ",
        };
        lines.insert(0, self.heading(style));
        lines.join(marker)
    }

    fn heading(&self, style: Style) -> String {
        let (at, until) = (local_time(self.at), local_time(self.until));
        let chat = self.chat.as_ref().map(|it| style.quote(it.as_str(), 100));
        let chat = chat.map(|it| format!(" in {it}")).unwrap_or_default();
        let (title, rest) = match &self.turn {
            None if at == until => ("Outside any turn".into(), format!("{at}{chat}")),
            None => ("Outside any turn".into(), format!("{at} to {until}{chat}")),
            Some(turn) => {
                let asker = match turn.asked_by {
                    AskedBy::Owner => "you",
                    AskedBy::Schedule => "a schedule",
                    AskedBy::BackgroundTask => "a background task",
                };
                let state = match turn.state {
                    TurnState::Queued | TurnState::Running => "running",
                    TurnState::Answered => "answered",
                    TurnState::Failed => "failed",
                    TurnState::Cancelled => "cancelled",
                    TurnState::CutOff => "cut off",
                };
                let rest = format!("{at}, asked by {asker}{chat}: {state} on {}", turn.harness);
                (format!("Turn {}", turn.id), rest)
            }
        };
        match style {
            Style::Terminal => format!("{title}, {rest}"),
            Style::Chat => format!("**{title}**, {rest}"),
        }
    }
}

impl ToolCall {
    fn describe(&self, style: Style) -> String {
        let call = style.quote(&format!("{} {}", self.name, self.arguments), 250);
        let result = self.result.as_deref().filter(|it| !it.trim().is_empty());
        let result = result.map_or("nothing".into(), |it| style.quote(it, 75));
        let outcome = match self.outcome {
            ToolOutcome::Unknown => "no result seen".into(),
            ToolOutcome::Returned => format!("returned {result}"),
            ToolOutcome::Failed => format!("failed with {result}"),
        };
        match style {
            Style::Terminal => format!("Tool: {call}\n    {outcome}"),
            Style::Chat => format!("Tool: {call}, {outcome}"),
        }
    }
}

impl Cost {
    fn describe(self) -> Option<String> {
        let about = if self.estimated { "about " } else { "" };
        let calls = count(self.calls as usize, "model call");
        let (usd, tokens) = (self.usd, self.tokens);
        (self.calls > 0).then(|| format!("Cost: {about}{usd} for {calls}, {tokens} tokens"))
    }
}
