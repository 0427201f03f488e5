//! What Link itself tells the agent, on every harness.

use link_plugin::asp::{Document, RelativeName};

use crate::agent::Agent;

pub fn guide(agent: &Agent) -> Document {
    let paragraphs = [format!(
        "Every past chat is kept as Markdown in `{}`. Search there, with grep for instance, for \
         what was said before this conversation. You can read that folder but not change it.",
        agent.conversations().display()
    )];
    Document {
        source: Document::LINK.into(),
        name: RelativeName::literal("Link.md"),
        text: paragraphs.join("\n\n"),
        untrusted: false,
    }
}
