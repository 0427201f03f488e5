//! `lnk agent activity`.

use lnk_agent::ChatKey;
use lnk_core::activity::{self, MAX_TURNS, Options, Style};

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Show only this chat
    #[arg(long, value_name = "KEY")]
    chat: Option<ChatKey>,
    /// How many turns to show
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_TURNS)))]
    last: u32,
    /// Show earlier turns, from a cursor that the last page gave
    #[arg(long, value_name = "CURSOR")]
    before: Option<i64>,
}

pub fn run(call: &Invocation, Args { chat, last, before }: Args) -> Outcome {
    let page = activity::list(call.context(), Options { chat, last, before })?;
    let earlier = page.older;
    let earlier = earlier.map(|it| format!("For earlier activity, add `--before {it}`.\n\n"));
    let text = earlier.unwrap_or_default() + &page.describe(Style::Terminal);
    call.console.result(&page, text)
}
