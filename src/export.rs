//! `lnk agent export`.

use std::path::PathBuf;

use lnk_agent::archive::Exported;
use lnk_core::portable::Exporter;
use lnk_harness::sandbox::Sandboxer;
use serde_json::json;

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the archive, a .tar.gz
    file: PathBuf,
}

pub async fn run(call: &Invocation, Args { file }: Args) -> Outcome {
    let agent = call.agent()?;
    if file.symlink_metadata().is_ok() {
        call.console
            .confirm(&format!("Replace {}?", file.display()))?;
    }
    let sandboxer = Sandboxer::probe(&call.layout)?;
    let exporter = Exporter::open(&call.layout, &sandboxer, &agent).await?;
    let exported = exporter.save(&file).await?;
    note_left_out(call, &exported);
    call.console.result(
        &json!({"file": file, "left_out": exported.omissions()}),
        format!("Exported {} to {}", agent.name(), file.display()),
    )
}

pub fn note_left_out(call: &Invocation, exported: &Exported) {
    for what in exported.omissions() {
        call.console.note(&format!("left out: {what}"));
    }
}
