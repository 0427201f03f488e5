//! What Link itself tells the agent, on every harness.

use link_plugin::asp::{Document, RelativeName};
use lnk_agent::config::Config;
use lnk_agent::journal::SEND_FILE;
use lnk_agent::{Agent, Name};

const LINK_COMMAND: &str = "Your shell has a `link` command. For a reminder or a recurring job, run \
    `link schedule add NAME (--at TIME | --every SPAN | --cron EXPR) TEXT`, where TIME is like \
    \"tomorrow 09:00\", \"2027-01-31 09:00\" or 20m, and TEXT is what you will be told then. It also has \
    `link schedule list`, `link schedule remove NAME`, `link send [--file PATH] TEXT` to reach the \
    owner right now, `link read FILE` for the text of a document or recording, and \
    `link search WORDS` for past chats.";
const LINK_NEED: &str = "If you lack something, ask the owner with `link need program NAME` (from \
    conda-forge; or npm:NAME, pypi:NAME), `link need skill clawhub:NAME` or `link need secret NAME \
    --host HOST`. Never ask for a key or password in a chat.";

/// Every turn pays for this, so the rest is in `--help`.
const WEB: &str = "For the web, run `link web search WORDS` and `link web read URL`. For a site that needs \
    JavaScript, a login or a form, run `link browser open URL`; `link browser --help` has the other verbs.";

pub fn guide(agent: &Agent, config: Option<&Config>) -> Document {
    let mut paragraphs = vec![
        format!(
            "Every past chat is kept as Markdown in `{}`. Search there, with grep for instance, for \
         what was said before this conversation. You can read that folder but not change it.",
            agent.conversations().display()
        ),
        format!(
            "The user may be writing from a phone. Files that they send are saved in `Inbox/` in \
         `{}`. To send them a file from that folder or beneath it, put a line of its own in your \
         answer: `{SEND_FILE} path/to/file`. Your own tools for attaching files do not reach them.",
            agent.files().display()
        ),
    ];
    paragraphs.extend([LINK_COMMAND, LINK_NEED, WEB].map(String::from));
    let commands = crate::programs::commands(agent).join(", ");
    paragraphs.extend((!commands.is_empty()).then(|| {
        let commands = lnk_agent::text::excerpt(&commands, 600);
        format!("The owner has installed these commands for you: {commands}.")
    }));
    if let Some(config) = config {
        paragraphs.extend(config.shares.iter().map(|share| {
            let access = if share.read_only {
                "read"
            } else {
                "read and write"
            };
            format!(
                "You can {access} the user's folder `{}`.",
                share.path.display()
            )
        }));
        paragraphs.extend(config.local_hosts.iter().map(|host| {
            format!(
                "You can reach `{}` through your HTTP proxy.",
                host.as_seen_inside()
            )
        }));
        paragraphs.extend(config.secrets.iter().map(|(name, secret)| {
            let hosts = Vec::from_iter(secret.hosts.iter().map(ToString::to_string));
            let query = secret
                .query
                .iter()
                .map(|it| format!(" or the query parameter `{it}`"));
            format!(
                "`${name}` is a placeholder that works as the real key in a header{} of {} HTTPS \
                 request to {}. Use it as it is; git does so by itself.",
                String::from_iter(query),
                if secret.read_only {
                    "a read-only"
                } else {
                    "an"
                },
                hosts.join(", ")
            )
        }));
        let tools = Vec::from_iter(config.tools.keys().map(Name::as_str));
        paragraphs.extend((!tools.is_empty()).then(|| {
            format!(
                "You have these MCP servers; search your tools for them: {}.",
                tools.join(", ")
            )
        }));
    }
    Document {
        source: Document::LINK.into(),
        name: RelativeName::literal("Link.md"),
        text: paragraphs.join("\n\n"),
        untrusted: false,
    }
}
