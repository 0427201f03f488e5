//! What Link itself tells the agent, on every harness.

use link_plugin::asp::{Document, RelativeName};

use crate::agent::Agent;
use crate::chats::files::SEND_FILE;

pub fn guide(agent: &Agent) -> Document {
    let paragraphs = [
        format!(
            "Every past chat is kept as Markdown in `{}`. Search there, with grep for instance, for \
         what was said before this conversation. You can read that folder but not change it.",
            agent.conversations().display()
        ),
        format!(
            "The user may be writing from a phone. Files that they send are saved in `Inbox/` in \
         `{}`. To send them a file from that folder or beneath it, put a line of its own in your \
         answer: `{SEND_FILE} path/to/file`. No other way of attaching a file reaches them.",
            agent.files().display()
        ),
    ];
    Document {
        source: Document::LINK.into(),
        name: RelativeName::literal("Link.md"),
        text: paragraphs.join("\n\n"),
        untrusted: false,
    }
}
