//! `lnk agent logs`.

use std::process::ExitCode;

use lnk_core::lifecycle::Log;

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing as the log grows
    #[arg(long, short)]
    follow: bool,
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    let mut log = Log::open(call.context(), args.follow)?;
    while let Some(next) = log.next_line().await? {
        call.console.print_line(&next, &next.line)?;
    }
    Ok(ExitCode::SUCCESS)
}
