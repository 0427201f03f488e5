//! Adding, listing and removing plugins. The user sees all that one asks for before it is added.

use std::path::PathBuf;

use link_plugin::manifest::Wanted;
use lnk_agent::{Agent, Name, Report};
use lnk_harness::plugin::{self, Candidate, Draft, Key, Plugin, Source, reach};
use lnk_harness::sandbox::Sandboxer;
use semver::Version;
use serde::Serialize;
use serde_json::json;

use crate::error::causes;
use crate::{Cause, Context};

pub struct AddOptions {
    pub source: Source,
    /// Its maker's minisign public key, or a file that holds it. By default, Link's release key.
    pub key: Option<String>,
}

/// A harness that was added from a manifest has no `version`, `release` or `path`.
#[derive(Debug, Serialize)]
pub struct Added {
    pub plugin: Name,
    /// Its name, with its version or its harness's release.
    #[serde(skip)]
    pub label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    pub harnesses: Vec<Offered>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct Offered {
    pub harness: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    pub asks: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Listed {
    pub plugin: Name,
    /// `None` if it is unusable, for the reason in `error`.
    pub version: Option<Version>,
    pub harnesses: Vec<String>,
    pub path: PathBuf,
    pub added: bool,
    #[serde(skip)]
    pub is_manifest: bool,
    pub key: Option<Key>,
    pub error: Option<Report>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RemoveError {
    #[error("no plugin named {0} was added")]
    #[diagnostic(
        code(not_found),
        help("`lnk plugin list` shows the plugins; one beside lnk is removed by deleting it")
    )]
    NotAdded(Name),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(RemoveError);

pub async fn add(context: Context<'_>, options: AddOptions) -> Result<Added, Cause> {
    let (layout, sandboxer) = (context.layout, &Sandboxer::probe(context.layout)?);
    if let (Source::File(file), None) = (&options.source, &options.key)
        && let Some(draft) = Draft::read(layout, sandboxer, file).await?
    {
        return add_manifest(context, sandboxer, draft).await;
    }
    let key = Key::choose(options.key.as_deref())?;
    let candidate = Candidate::from_archive(layout, sandboxer, &options.source, key).await;
    add_signed(context, candidate?).await
}

async fn add_signed(context: Context<'_>, candidate: Candidate) -> Result<Added, Cause> {
    let (ui, manifest) = (context.ui, &candidate.record.manifest);
    let label = format!("{} {}", candidate.name, manifest.version);
    let signer = signer(candidate.record.key.as_ref());
    ui.note(&format!("The plugin {label}, {signer}."));
    let mut harnesses = Vec::new();
    for harness in &manifest.harnesses {
        let (name, release, asks) = (&harness.name, &harness.release, reach(harness));
        let list = asks.join("\n  - ");
        ui.note(&format!("Its harness {name} {release}:\n  - {list}"));
        harnesses.push(Offered {
            harness: name.clone(),
            release: Some(release.clone()),
            asks,
        });
    }
    ui.confirm(&format!("Add {label}?")).await?;
    Ok(Added {
        plugin: candidate.name.clone(),
        label,
        version: Some(manifest.version.clone()),
        harnesses,
        path: Some(candidate.install(context.layout)?.program()),
    })
}

async fn add_manifest(
    context: Context<'_>,
    sandboxer: &Sandboxer,
    draft: Draft,
) -> Result<Added, Cause> {
    let (Context { layout, ui, .. }, description) = (context, &draft.description);
    let plugin = draft.candidate.name.clone();
    let label = format!("{plugin} {}", description.harness.release);
    let harnesses = &draft.candidate.record.manifest.harnesses;
    let mut asks = Vec::from_iter(harnesses.iter().flat_map(reach));
    asks.extend(description.wanted.as_ref().map(|wanted| {
        let packages = match wanted {
            Wanted::Npm(packages) => json!(packages),
            Wanted::Python(packages) => json!(packages),
        };
        format!("locks {packages}, and all that they need, by hash")
    }));
    let files = description.files.iter();
    asks.extend(files.map(|file| format!("gets a copy of {:?}", file.as_str())));
    asks.push(format!("runs {:?}", description.command));
    let list = asks.join("\n  - ");
    ui.note(&format!("The harness {label}:\n  - {list}"));

    ui.confirm(&format!("Add {label}?")).await?;
    let candidate = draft.lock(sandboxer, ui).await?;
    candidate.install(layout)?;
    Ok(Added {
        harnesses: vec![Offered {
            harness: plugin.to_string(),
            release: None,
            asks,
        }],
        plugin,
        label,
        version: None,
        path: None,
    })
}

/// As in "signed with Link's release key".
pub fn signer(key: Option<&Key>) -> String {
    match key {
        Some(key) if key.is_release() => "signed with Link's release key".into(),
        Some(key) => format!("signed with {key}"),
        None => "not signed".into(),
    }
}

pub async fn list(context: Context<'_>) -> Result<Vec<Listed>, Cause> {
    let (sandboxer, mut listed) = (Sandboxer::probe(context.layout)?, Vec::new());
    for plugin in Plugin::all(context.layout)? {
        let manifest = plugin.manifest(&sandboxer).await.map_err(Report::from);
        let manifest = manifest.inspect_err(|report| context.ui.warn(&report.to_string()));
        let offered = manifest.iter().flat_map(|manifest| &manifest.harnesses);
        let added = plugin.added.as_ref();
        listed.push(Listed {
            plugin: plugin.name,
            version: manifest.as_ref().ok().map(|it| it.version.clone()),
            harnesses: offered.map(|harness| harness.name.clone()).collect(),
            path: plugin.program,
            added: added.is_some(),
            is_manifest: added.is_some_and(|added| added.description().is_some()),
            key: added.and_then(|added| added.record().ok()?.key),
            error: manifest.err(),
        });
    }
    Ok(listed)
}

/// Asks first if an agent runs on one of its harnesses.
pub async fn remove(context: Context<'_>, name: Name) -> Result<crate::Removed, RemoveError> {
    let Some(added) = plugin::Added::find(context.layout, &name) else {
        return Err(RemoveError::NotAdded(name));
    };
    // A damaged plugin or agent must not bar the removal.
    let offered = added.record().map(|record| record.manifest.harnesses);
    let offered = offered.unwrap_or_default();
    let offers = |name: Name| offered.iter().any(|harness| harness.name == name.as_str());
    let mut users = Agent::all(context.layout)?;
    users.retain(|agent| agent.config().is_ok_and(|config| offers(config.harness)));
    if !users.is_empty() {
        let users = Vec::from_iter(users.iter().map(|agent| agent.name().as_str())).join(", ");
        let question =
            format!("These agents use {name}, and need it to start: {users}. Remove it?");
        context.ui.confirm(&question).await?;
    }
    added.remove(context.layout)?;
    Ok(crate::Removed { removed: name })
}
