//! `lnk plugin`.

use link_plugin::manifest::Wanted;
use lnk_agent::{Agent, Name, Report};
use lnk_harness::plugin::{Added, Candidate, Draft, Key, Plugin, Source, reach};
use lnk_harness::sandbox::Sandboxer;
use serde_json::json;

use super::console::table;
use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add or update a signed plugin or a harness's manifest, after showing what it asks for
    Add {
        /// The path of a manifest; or the path or URL of an archive, signed in SOURCE.minisig
        source: Source,
        /// Its maker's minisign public key, or a file that holds it. By default, Link's release key
        #[arg(long)]
        key: Option<String>,
    },
    /// List the plugins, and the harnesses that they offer
    List,
    /// Remove a plugin that was added. Agents keep their files
    Remove { name: Name },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    match command {
        Command::Add { source, key } => {
            let sandboxer = Sandboxer::probe(&call.layout)?;
            if let (Source::File(file), None) = (&source, &key)
                && let Some(draft) = Draft::read(&call.layout, &sandboxer, file).await?
            {
                return add_described(call, draft).await;
            }
            let key = Key::choose(key.as_deref())?;
            let candidate = Candidate::from_archive(&call.layout, &sandboxer, &source, key).await?;
            add(call, candidate)
        }
        Command::List => list(call).await,
        Command::Remove { name } => remove(call, &name),
    }
}

fn add(call: &Invocation, candidate: Candidate) -> Outcome {
    let (name, manifest) = (candidate.name.clone(), &candidate.record.manifest);
    let label = format!("{name} {}", manifest.version);
    let signer = signer(candidate.record.key.as_ref());
    call.console.note(&format!("The plugin {label}, {signer}."));
    let mut harnesses = Vec::new();
    for harness in &manifest.harnesses {
        let (name, release, asks) = (&harness.name, &harness.release, reach(harness));
        call.console.note(&format!(
            "Its harness {name} {release}:\n  - {}",
            asks.join("\n  - ")
        ));
        harnesses.push(json!({"harness": name, "release": release, "asks": asks}));
    }
    let mut result = json!({"plugin": name, "version": manifest.version, "harnesses": harnesses});

    call.console.confirm(&format!("Add {label}?"))?;
    let added = candidate.add(&call.layout).map_err(Report::plain)?;
    result["path"] = json!(added.program());
    let text = format!("Added {label}. `lnk agent use --harness H` moves an agent to it.");
    call.console.result(&result, call.console.for_agent(&text))
}

async fn add_described(call: &Invocation, draft: Draft) -> Outcome {
    let (name, description) = (draft.candidate.name.clone(), &draft.description);
    let label = format!("{name} {}", description.harness.release);
    let mut asks = Vec::from_iter(
        draft
            .candidate
            .record
            .manifest
            .harnesses
            .iter()
            .flat_map(reach),
    );
    asks.extend(description.wanted.as_ref().map(|wanted| {
        let packages = match wanted {
            Wanted::Npm(packages) => json!(packages),
            Wanted::Python(packages) => json!(packages),
        };
        format!("locks {packages}, and all that they need, by hash")
    }));
    asks.extend(
        description
            .files
            .iter()
            .map(|file| format!("gets a copy of {:?}", file.as_str())),
    );
    asks.push(format!("runs {:?}", description.command));
    call.console.note(&format!(
        "The harness {label}:\n  - {}",
        asks.join("\n  - ")
    ));

    call.console.confirm(&format!("Add {label}?"))?;
    let candidate = draft.lock(&call.layout).await?;
    candidate.add(&call.layout).map_err(Report::plain)?;
    let text = format!("Added {label}. Try it with `lnk agent harness check --harness {name}`.");
    call.console.result(
        &json!({"plugin": name, "harnesses": [{"harness": name, "asks": asks}]}),
        text,
    )
}

fn signer(key: Option<&Key>) -> String {
    match key {
        Some(key) if key.is_release() => "signed with Link's release key".into(),
        Some(key) => format!("signed with {key}"),
        None => "not signed".into(),
    }
}

async fn list(call: &Invocation) -> Outcome {
    let sandboxer = Sandboxer::probe(&call.layout)?;
    let mut rows = vec![["PLUGIN", "VERSION", "HARNESSES", "FROM"].map(String::from)];
    let mut listed = Vec::new();
    for plugin in Plugin::all(&call.layout).map_err(Report::plain)? {
        let manifest = plugin.manifest(&sandboxer).await.map_err(Report::from);
        if let Err(report) = &manifest {
            call.console.note(&format!("warning: {report}"));
        }
        let (manifest, error) = (manifest.as_ref().ok(), manifest.as_ref().err());
        let version = manifest.map(|manifest| manifest.version.to_string());
        let offered = manifest.iter().flat_map(|manifest| &manifest.harnesses);
        let harnesses = Vec::from_iter(offered.map(|harness| harness.name.as_str()));
        let added = plugin.added.as_ref();
        let key = added.and_then(|added| added.record().ok()?.key);
        listed.push(json!({
            "plugin": plugin.name, "version": version, "harnesses": harnesses,
            "path": plugin.program, "added": added.is_some(), "key": key, "error": error,
        }));
        rows.push([
            plugin.name.to_string(),
            version.unwrap_or_else(|| "unusable".into()),
            harnesses.join(", "),
            match added {
                Some(added) if added.description().is_some() => "added, from a manifest".into(),
                Some(_) => format!("added, {}", signer(key.as_ref())),
                None => "beside lnk".into(),
            },
        ]);
    }
    call.console.result(&listed, table(rows))
}

fn remove(call: &Invocation, name: &Name) -> Outcome {
    let added = Added::find(&call.layout, name).ok_or_else(|| {
        Report::new(format!("no plugin named {name} was added"))
            .hint("`lnk plugin list` shows the plugins; one beside lnk is removed by deleting it")
    })?;
    let users = users_of(call, &added)?;
    if !users.is_empty() {
        call.console.confirm(&format!(
            "These agents use {name}, and need it to start: {}. Remove it?",
            users.join(", ")
        ))?;
    }
    added.remove(&call.layout).map_err(Report::plain)?;
    call.console
        .result(&json!({"removed": name}), format!("Removed {name}"))
}

/// The agents whose harness it offers. A damaged plugin or agent must not bar the removal.
fn users_of(call: &Invocation, added: &Added) -> Result<Vec<String>, Report> {
    let offered = added.record().map(|record| record.manifest.harnesses);
    let offered = offered.unwrap_or_default();
    let offers = |name: Name| offered.iter().any(|harness| harness.name == name.as_str());
    let agents = Agent::all(&call.layout)?;
    let users = agents
        .iter()
        .filter(|agent| agent.config().is_ok_and(|config| offers(config.harness)));
    Ok(users.map(|agent| agent.name().to_string()).collect())
}
