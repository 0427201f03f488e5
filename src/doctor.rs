//! `lnk doctor`.

use std::process::ExitCode;

use lnk_core::doctor;
use lnk_harness::sandbox::Sandboxer;
use serde_json::json;

use super::{Invocation, Outcome};

pub async fn run(call: &Invocation) -> Outcome {
    let sandboxer = Sandboxer::probe(&call.layout)?;
    let checks = doctor::try_guarantees(&call.layout, &sandboxer).await?;
    let sandbox = &sandboxer.sandbox;

    let mut lines = vec![format!("Sandbox tier: {}", sandbox.tier())];
    lines.extend(
        sandbox
            .why_not_full()
            .map(|why| format!("The full tier is not available: {why}")),
    );
    lines.push("Tried just now, a command in the sandbox:".into());
    lines.extend(checks.iter().map(|check| {
        format!(
            "  {:<7}{}",
            if check.holds { "ok" } else { "FAILED" },
            check.guarantee
        )
    }));
    if !sandbox.gaps().is_empty() {
        lines.push("What this tier leaves open:".into());
        lines.extend(sandbox.gaps().iter().map(|gap| format!("  - {gap}")));
    }
    let report = json!({"tier": sandbox.tier(), "why_not_full": sandbox.why_not_full(), "checks": checks, "gaps": sandbox.gaps()});
    call.console.result(&report, lines.join("\n"))?;
    super::strays::mention(call, None).await;
    Ok(if checks.iter().all(|check| check.holds) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
