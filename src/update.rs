//! `lnk agent harness update` and `rollback`.

use lnk_agent::{Agent, Report};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::StateSync;
use lnk_harness::update;
use lnk_harness::update::{Releases, RolledBack};
use lnk_supervisor::{Lock, client};
use serde_json::json;

use super::{Invocation, Outcome, start};

pub async fn update(call: &Invocation, sandboxer: &Sandboxer, harness: &Harness) -> Outcome {
    let agent = call.agent()?;
    let releases = Releases::of(&agent, harness.name());
    let pinned = harness.install(&call.layout, sandboxer).await?;
    releases.release_hold().map_err(Report::plain)?;
    let done = |text: String| {
        call.console.result(
            &json!({"harness": harness.name(), "release": harness.manifest.release}),
            text,
        )
    };
    if releases.other_than(&pinned).is_none() {
        return done(format!(
            "{} is the release that this lnk pins.",
            harness.label()
        ));
    }
    if agent.config()?.harness.as_str() != harness.name() {
        return done(format!(
            "{} is installed, and is tried when the agent next uses it.",
            harness.label()
        ));
    }

    let was_running = Lock::is_held(&agent).map_err(Report::plain)?;
    let started = start::bring_up(call, &agent).await;
    if !was_running {
        client::stop(&agent).await?;
    }
    match held_back(call, &agent, harness)? {
        Some(report) => Err(report),
        None => started.and_then(|_| done(format!("Updated to {}.", harness.label()))),
    }
}

pub async fn rollback(call: &Invocation, sandboxer: &Sandboxer, harness: &Harness) -> Outcome {
    let agent = call.agent()?;
    let releases = Releases::of(&agent, harness.name());
    let release = update::release_name(harness.name(), &releases.previous()?);
    let was_running = client::stop(&agent).await?;
    let RolledBack { newer_home, saved } = {
        let lock = Lock::take(&agent).await.map_err(Report::plain)?;
        let _lock =
            lock.ok_or_else(|| Report::new("the agent was started again, so nothing was changed"))?;
        let mut carrier = StateSync::open(&call.layout, sandboxer, &agent).await?;
        releases.recover()?;
        carrier.leave_all_but("").await?;
        releases.roll_back(&call.layout)?
    };
    if was_running {
        start::bring_up(call, &agent).await?;
    }
    let mut text = format!(
        "Back on {} {release}, until `lnk agent harness update`.\n\
         Other files that the newer release had in its home are in {}\n",
        harness.manifest.title,
        newer_home.display()
    );
    text.extend(
        saved
            .iter()
            .map(|saved| format!("Those from the rollback before are in {}", saved.display())),
    );
    call.console.result(
        &json!({"harness": harness.name(), "release": release, "newer_home": newer_home, "saved": saved}),
        call.console.for_agent(&text),
    )
}

/// Why the agent is not on the pinned release, if it is being held back from it.
pub fn held_back(
    call: &Invocation,
    agent: &Agent,
    harness: &Harness,
) -> Result<Option<Report>, Report> {
    let (releases, pinned) = (
        Releases::of(agent, harness.name()),
        harness.pinned(&call.layout)?,
    );
    let held = releases
        .other_than(&pinned)
        .zip(releases.held(&pinned).map_err(Report::plain)?);
    Ok(held.map(|(old, held)| {
        let old = update::release_name(harness.name(), &old);
        let message = format!(
            "the agent stays on {old} rather than {}: {}",
            harness.label(),
            held.reason
        );
        Report::new(message).hint("`lnk agent harness update` tries it again")
    }))
}
