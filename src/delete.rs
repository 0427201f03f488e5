//! `lnk agent delete`.

use lnk_core::agents::{self, DeleteOptions};

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Keep nothing of it: no archive, and nothing in Saved/
    #[arg(long)]
    no_archive: bool,
}

pub async fn run(call: &Invocation, Args { no_archive }: Args) -> Outcome {
    let deleted = agents::delete(call.context(), DeleteOptions { no_archive }).await?;
    let name = &deleted.agent;
    let mut text = format!("Deleted {name}.\n");
    if let Some(archive) = deleted.archive.as_ref().map(|it| it.display()) {
        text += &format!("`lnk agent create {name} --from FILE` brings it back from {archive}\n");
    }
    if let Some(saved) = deleted.saved.as_ref().map(|it| it.display()) {
        text +=
            &format!("What an archive does not hold, such as the harnesses' homes, is in {saved}");
    }
    call.console.result(&deleted, text)
}
