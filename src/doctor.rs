//! `lnk doctor`.

use std::ffi::OsString;
use std::process::ExitCode;

use lnk_core::{doctor, strays};

use super::{Invocation, Outcome};

pub async fn run(call: &Invocation) -> Outcome {
    let diagnosis = doctor::diagnose(call.context()).await?;
    let mut text = format!("Sandbox tier: {}\n", diagnosis.tier);
    if let Some(why) = &diagnosis.why_not_full {
        text += &format!("The full tier is not available: {why}\n");
    }
    if let Some(command) = &diagnosis.to_get_full {
        text += "Link works without it. To get it, run this once, and restart your agents:\n";
        text += &format!("  {command}\n");
    }
    text += "Tried just now, a command in the sandbox:\n";
    for check in &diagnosis.checks {
        let verdict = if check.holds { "ok" } else { "FAILED" };
        text += &format!("  {verdict:<7}{}\n", check.guarantee);
    }
    if !diagnosis.gaps.is_empty() {
        text += "What this tier leaves open:\n";
        text.extend(diagnosis.gaps.iter().map(|gap| format!("  - {gap}\n")));
    }
    call.console.result(&diagnosis, text)?;
    strays::mention(call.context(), None).await;
    let has_failed = diagnosis.checks.iter().any(|check| !check.holds);
    Ok(u8::from(has_failed).into())
}

/// What `lnk` does as [`doctor::PROBE`], inside the sandbox.
pub fn probe(attempts: Option<OsString>) -> ExitCode {
    let Some(results) = doctor::probe(&attempts.unwrap_or_default()) else {
        return ExitCode::FAILURE;
    };
    println!("{results}");
    ExitCode::SUCCESS
}
