//! `lnk agent status` and `list`.

use std::process::ExitCode;

use lnk_agent::Report;
use lnk_agent::ui::Ui;
use lnk_core::lifecycle;
use lnk_core::text::table;
use lnk_supervisor::protocol::Status;

use super::{Invocation, Outcome};

/// As `systemctl status` has it.
const NOT_RUNNING: u8 = 3;

pub async fn status(call: &Invocation) -> Outcome {
    let agent = lifecycle::status(call.context()).await?;
    let status = &agent.status;
    let [harness, model, sandbox] = summary(status);
    let mut rows = vec![
        ("agent", status.agent.to_string()),
        ("state", status.state.to_string()),
        ("harness", harness),
        ("model", model),
        ("network", or_dash(status.network)),
        ("folder", agent.folder.display().to_string()),
    ];
    rows.extend(agent.spending.map(|(spent, budget)| {
        let rest = if spent.0 < budget.0 {
            ""
        } else {
            ", so hosted models are refused"
        };
        ("spent today", format!("{spent} of {budget}{rest}"))
    }));
    if let Some(live) = &status.live {
        rows.push(("sandbox", sandbox));
        rows.extend(live.sandbox_gaps.iter().map(|gap| ("  gap", gap.clone())));
        rows.extend(live.ports.map(|ports| {
            let named = [
                ("relay", ports.relay),
                ("proxy", Some(ports.proxy)),
                ("tools", ports.tools),
                ("harness", ports.harness),
            ];
            let open = named
                .iter()
                .filter_map(|(name, port)| Some(format!("{name} {}", (*port)?)));
            ("ports", Vec::from_iter(open).join(", "))
        }));
        rows.push(("supervisor", format!("pid {}", live.pid)));
        rows.push(("restarts", live.restarts.to_string()));
        rows.push(("model calls", live.model_calls.to_string()));
    }
    let error_rows = |error: &Report, [label, hint]: [&'static str; 2]| {
        let remedy = error
            .remedy
            .as_ref()
            .map(|it| (hint, it.for_shell(&status.agent)));
        [(label, error.message.clone())].into_iter().chain(remedy)
    };
    for connection in &status.connections {
        rows.push((connection.service.into(), connection.to_string()));
        for error in connection.errors() {
            rows.extend(error_rows(error, ["  error", "  hint"]));
        }
    }
    if let Some(error) = &status.error {
        rows.extend(error_rows(error, ["last error", "hint"]));
    }
    let rows = rows.into_iter().map(|(label, value)| [label.into(), value]);
    call.console.result(&agent, table(rows))?;
    Ok(ExitCode::from(if agent.can_answer() {
        0
    } else {
        NOT_RUNNING
    }))
}

pub async fn list(call: &Invocation) -> Outcome {
    let statuses = lifecycle::list(call.context()).await?;
    if statuses.is_empty() {
        call.console
            .note("There are no agents yet; `lnk agent start` makes one.");
        return call.console.result(&statuses, "");
    }
    let rows = statuses.iter().map(|status| {
        let [harness, model, _] = summary(status);
        [
            status.agent.to_string(),
            status.state.to_string(),
            harness,
            model,
        ]
    });
    let heading = ["AGENT", "STATE", "HARNESS", "MODEL"].map(String::from);
    call.console
        .result(&statuses, table([heading].into_iter().chain(rows)))
}

/// The harness with its release, the model, and the sandbox's tier.
pub fn summary(status: &Status) -> [String; 3] {
    let live = status.live.as_ref();
    let release = live
        .and_then(|live| live.release.as_ref())
        .map(|release| format!(" {release}"));
    [
        or_dash(status.harness.as_ref()) + &release.unwrap_or_default(),
        or_dash(status.model.as_ref()),
        or_dash(live.map(|live| live.sandbox)),
    ]
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
