//! Publishing an agent's persona, instructions and skills in an OCI registry.

use std::path::Path;

use lnk_agent::archive::pack::Scope;
use lnk_agent::secrets::SecretStore;
use lnk_agent::text::count;
use lnk_harness::sandbox::Sandboxer;
use lnk_registry::Reference;
use serde::Serialize;

use super::artifact::{self, MEMORY, OWNER, SKILLS};
use super::export::{ExportError, Exporter};
use super::outgoing::Outgoing;
use crate::error::causes;
use crate::text::sized;
use crate::{Cause, Context};

#[derive(Debug)]
pub struct PushOptions {
    /// `REGISTRY/NAME[:TAG]`
    pub reference: String,
    /// Whether the memory and `Owner.md` go too.
    pub memory: bool,
}

#[derive(Debug, Serialize)]
pub struct Pushed {
    pub reference: String,
    /// The same by its digest, which never comes to mean anything else.
    pub pinned: String,
    pub files: Vec<String>,
    pub left_out: Vec<String>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PushError {
    #[error("the agent has no persona, instructions or skills to publish")]
    #[diagnostic(code(not_found), help("write its Persona.md first"))]
    Empty,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Export(#[from] ExportError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(PushError);

/// Shows what will leave, and contacts the registry only after the user's yes.
pub async fn push(context: Context<'_>, options: PushOptions) -> Result<Pushed, PushError> {
    let Context { layout, ui, .. } = context;
    let reference: Reference = options.reference.parse()?;
    reference.check_tag()?;
    let Outgoing {
        files, left_out, ..
    } = collect(context, options.memory).await?;
    for line in &left_out {
        ui.note(&format!("left out: {line}"));
    }
    if files.is_empty() {
        return Err(PushError::Empty);
    }

    let list = String::from_iter(files.iter().map(|(name, file)| {
        let size = file.contents.len() as u64;
        format!("\n  {}", sized(Path::new(name.as_str()), size))
    }));
    ui.note(&format!("These files will leave this machine:{list}"));
    let question = format!("Publish {} as {reference}?", count(files.len(), "file"));
    ui.confirm(&question).await?;

    let progress = ui.progress();
    progress.step(&format!("pushing {reference}"));
    let pinned = lnk_registry::push(&layout.user_home, &reference, artifact::TYPE, &files).await?;
    Ok(Pushed {
        reference: reference.to_string(),
        pinned: pinned.to_string(),
        files: files.keys().map(ToString::to_string).collect(),
        left_out,
    })
}

/// The result is in memory, so what the user is shown is what leaves.
async fn collect(context: Context<'_>, with_memory: bool) -> Result<Outgoing, PushError> {
    let (agent, layout) = (context.agent()?, context.layout);
    let sandboxer = Sandboxer::probe(layout)?;
    let exporter = Exporter::open(layout, &sandboxer, &agent).await?;
    let snapshot = exporter.collect(Scope::Fork).await?;
    drop(exporter);

    let mut outgoing = Outgoing::without(SecretStore::of(layout, &agent)?.every_secret(layout));
    let copy = &snapshot.copy;
    for name in artifact::document_names(copy)? {
        if (with_memory || name != OWNER)
            && let Some(document) = copy.document(&name)?
        {
            outgoing.add(document.name, document.text.into(), false)?;
        }
    }
    for folder in [SKILLS].into_iter().chain(with_memory.then_some(MEMORY)) {
        outgoing.add_folder(copy.folder(), folder)?;
        outgoing.left_out.extend(snapshot.left_out_of(folder));
    }
    outgoing.left_out.extend_from_slice(snapshot.not_carried());
    Ok(outgoing)
}
