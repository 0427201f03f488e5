//! The grammar of `link browser`. Its help is what teaches the model.

use std::path::{self, PathBuf};

use lnk_tools::browser::{Action, Step};

const ADVICE: &str = "REF is a reference from the page, such as e12, or else the whole text of \
    something on it. Logins are kept. Never ask for a password: ask the owner to run \
    `lnk agent browser login URL`.";

/// Use a real browser. Each verb prints the page as text, with a reference for each control
#[derive(clap::Args)]
#[command(after_help = ADVICE, disable_help_subcommand = true)]
pub struct Args {
    /// Use this tab, and not the chat's current one
    #[arg(long, global = true, value_name = "NUMBER")]
    tab: Option<u32>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// URL [--new-tab]
    Open {
        url: String,
        #[arg(long, conflicts_with = "tab")]
        new_tab: bool,
    },
    /// [--part NUMBER] [--links]: the page again, or with the addresses of its links
    #[command(alias = "snapshot")]
    Show {
        #[arg(long, default_value_t = 1)]
        part: usize,
        #[arg(long)]
        links: bool,
    },
    /// REF [--accept[=TEXT]]: with --accept, a question that the page then asks gets a yes
    Click {
        #[arg(value_name = "REF", value_parser = target)]
        target: String,
        #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "")]
        accept: Option<String>,
    },
    /// REF TEXT [--submit]: replace a field's text; --submit then presses Enter
    Type {
        #[arg(value_name = "REF", value_parser = target)]
        target: String,
        #[arg(allow_hyphen_values = true)]
        text: String,
        #[arg(long)]
        submit: bool,
    },
    /// REF OPTION...: choose in a list
    Select {
        #[arg(value_name = "REF", value_parser = target)]
        target: String,
        #[arg(required = true)]
        options: Vec<String>,
    },
    /// KEY: such as Enter, Escape or Control+a
    Press { key: String },
    /// REF
    Hover {
        #[arg(value_name = "REF", value_parser = target)]
        target: String,
    },
    /// Go to the end, for a page that then loads more
    Scroll,
    /// TEXT: wait up to 20 seconds for it to appear
    Wait { text: String },
    /// Go to the previous page
    Back,
    /// REF FILE...: from your working folder
    Upload {
        #[arg(value_name = "REF", value_parser = target)]
        target: String,
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// REF: click, and wait for the file, which goes to Downloads/
    Download {
        #[arg(value_name = "REF", value_parser = target)]
        target: String,
    },
    /// [--full]: save a picture in Screenshots/
    Screenshot {
        #[arg(long)]
        full: bool,
    },
    /// List the tabs
    Tabs,
    /// NUMBER: go to that tab
    Tab { number: u32 },
    /// Close the tab
    Close,
}

impl From<Args> for Step {
    fn from(Args { mut tab, verb }: Args) -> Self {
        let action = match verb {
            Verb::Open { url, new_tab } => Action::Open { url, new_tab },
            Verb::Show { part, links } => Action::Show { part, links },
            Verb::Click { target, accept } => Action::Click { target, accept },
            Verb::Type {
                target,
                text,
                submit,
            } => Action::Type {
                target,
                text,
                submit,
            },
            Verb::Select { target, options } => Action::Select { target, options },
            Verb::Press { key } => Action::Press { key },
            Verb::Hover { target } => Action::Hover { target },
            Verb::Scroll => Action::Scroll,
            Verb::Wait { text } => Action::Wait { text },
            Verb::Back => Action::Back,
            Verb::Upload { target, files } => Action::Upload {
                target,
                files: files.into_iter().map(in_full).collect(),
            },
            Verb::Download { target } => Action::Download { target },
            Verb::Screenshot { full } => Action::Screenshot { full },
            Verb::Tabs => Action::Tabs,
            Verb::Tab { number } => {
                tab = Some(number);
                Action::Show {
                    part: 1,
                    links: false,
                }
            }
            Verb::Close => Action::Close,
        };
        Self { tab, action }
    }
}

/// Models also write a reference as it is printed, or as other browser tools take it.
fn target(text: &str) -> Result<String, std::convert::Infallible> {
    let bare = text.trim_matches(['[', ']', '@']);
    let number = bare.strip_prefix('e').map(str::parse::<u64>);
    Ok(if let Some(Ok(_)) = number { bare } else { text }.into())
}

/// The supervisor does not know this command's working folder.
fn in_full(file: PathBuf) -> String {
    let full = file.canonicalize().or_else(|_| path::absolute(&file));
    full.unwrap_or(file).to_string_lossy().into()
}
