//! `lnk agent export`.

use std::path::PathBuf;

use lnk_core::agents;

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the archive, a .tar.gz
    file: PathBuf,
}

pub async fn run(call: &Invocation, Args { file }: Args) -> Outcome {
    let export = agents::export(call.context(), file).await?;
    let text = format!("Exported {} to {}", call.name, export.file.display());
    call.console.result(&export, text)
}
