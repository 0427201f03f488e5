//! What a phone is shown of a turn while it runs.

use std::sync::Arc;

use lnk_agent::journal::{Content, Outcome, Turn};
use lnk_agent::sync::Shared;
use lnk_agent::text::{excerpt, redact};
use lnk_chats::{Progress, Watch};

use super::Outbound;
use crate::protocol::TurnEvent;

/// A draft is made anew from the whole answer each time, so it stops growing here.
const MAX_ANSWER_BYTES: usize = 128 << 10;
const MAX_TOOL_CHARS: usize = 80;

/// Shows a turn's progress until it is dropped, which must be before the answer is stored.
pub struct ProgressFeed {
    seen: Arc<Shared<Seen>>,
    _watch: Watch,
}

#[derive(Clone, Default)]
struct Seen {
    answer: String,
    /// The tool call that came after the last text.
    tool: Option<String>,
}

impl ProgressFeed {
    pub fn take(&self, event: &TurnEvent) {
        let mut seen = self.seen.lock();
        match event {
            TurnEvent::Text(more) => {
                let room = MAX_ANSWER_BYTES - seen.answer.len();
                seen.answer += &more[..more.floor_char_boundary(room)];
                seen.tool = None;
            }
            TurnEvent::Tool(title) => seen.tool = Some(excerpt(&redact(title), MAX_TOOL_CHARS)),
            _ => {}
        }
    }
}

impl Outbound {
    /// `None` unless the turn is answered on a phone, and somebody waits for it there.
    pub fn show_progress(self: &Arc<Self>, turn: &Turn) -> Option<ProgressFeed> {
        let chat = turn.reply_to.as_ref().filter(|_| turn.quiet.is_none())?;
        let seen = Arc::<Shared<Seen>>::default();
        let (outbound, own, shared) = (Arc::clone(self), turn.clone(), Arc::clone(&seen));
        let view = move |is_direct| {
            let seen = shared.lock().clone();
            outbound.progress(&own, seen, is_direct)
        };
        let _watch = self.chats.show_progress(chat, turn.id, view)?;
        Some(ProgressFeed { seen, _watch })
    }

    fn progress(
        &self,
        turn: &Turn,
        Seen { answer, tool }: Seen,
        is_direct: bool,
    ) -> Option<Progress> {
        if self.is_asking(turn.reply_to.as_ref()?) {
            return None;
        }
        let finished = match tool {
            Some(_) => &answer,
            None => settled(&answer),
        };
        let reply = self.reply(turn, &Outcome::answered(finished.into()));
        let texts = reply.into_iter().flat_map(|reply| reply.contents);
        let answer = String::from_iter(texts.filter_map(|content| match content {
            Content::Text(text) => Some(text),
            _ => None,
        }));
        let activity = match tool {
            // A tool's title can be a whole command, which is not for a group to read.
            Some(title) if is_direct && !title.is_empty() => title,
            Some(_) => "Working…".into(),
            None if answer.is_empty() => return None,
            None => "Writing…".into(),
        };
        Some(Progress { answer, activity })
    }
}

/// A growing answer without the end that may yet become a directive, or a word for silence.
fn settled(answer: &str) -> &str {
    // Those are ASCII, and some scripts have no spaces.
    let words = answer.trim_end_matches(|c: char| c.is_ascii_graphic());
    let (lines, last) = words.rsplit_once('\n').unwrap_or(("", words));
    let awaits_path = last.trim_end_matches([' ', '*', '_', '`']).ends_with(':');
    if awaits_path { lines } else { words }
}
