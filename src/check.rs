//! `lnk agent harness check`.

use std::process::ExitCode;

use lnk_agent::Report;
use lnk_core::check;
use lnk_core::check::Finding;
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::{Invocation, Outcome};

pub async fn run(call: &Invocation, sandboxer: &Sandboxer, harness: &Harness) -> Outcome {
    harness.install(&call.layout, sandboxer).await?;
    let catch = |kind| signal(kind).map_err(Report::plain);
    let (mut interrupt, mut terminate) = (
        catch(SignalKind::interrupt())?,
        catch(SignalKind::terminate())?,
    );
    let interrupted = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    call.console.note(&format!(
        "Trying {} with a scratch agent, a stand-in model and no network.",
        harness.label()
    ));
    let show = |finding: &Finding| {
        if !call.console.json {
            call.console.print(&line(finding)).ok();
        }
    };
    let findings = check::run(&call.layout, harness, interrupted, show).await?;

    let works = findings.iter().all(|finding| finding.works);
    call.console.result(
        &json!({"harness": harness.name(), "works": works, "checks": findings}),
        "",
    )?;
    Ok(if works {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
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
