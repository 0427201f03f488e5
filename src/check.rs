//! `lnk agent harness check`.

use std::process::ExitCode;

use lnk_agent::Name;
use lnk_core::check::{self, Finding};
use tokio::signal::unix::{SignalKind, signal};

use super::{Invocation, Outcome};

pub async fn run(call: &Invocation, harness: Option<&Name>) -> Outcome {
    let interrupted = async {
        tokio::select! {
            Some(()) = caught(SignalKind::interrupt()) => {}
            Some(()) = caught(SignalKind::terminate()) => {}
            else => std::future::pending().await,
        }
    };
    let show = |finding: &Finding| {
        if !call.console.json {
            call.console.print(&line(finding)).ok();
        }
    };
    let checked = check::run(call.context(), harness, interrupted, show).await?;
    call.console.result(&checked, "")?;
    Ok(ExitCode::from(u8::from(!checked.works)))
}

async fn caught(kind: SignalKind) -> Option<()> {
    signal(kind).ok()?.recv().await
}

fn line(Finding { claim, reason, .. }: &Finding) -> String {
    match reason {
        None => format!("ok      {claim}\n"),
        Some(reason) => format!(
            "FAILED  {claim}: {}\n",
            reason.replace('\n', "\n          ")
        ),
    }
}
