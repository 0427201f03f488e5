//! `lnk agent delete`.

use lnk_core::portable;
use lnk_core::portable::Archived;
use lnk_harness::sandbox::Sandboxer;
use serde_json::json;

use super::{Invocation, Outcome, export, service};

#[derive(clap::Args)]
pub struct Args {
    /// Keep nothing of it: no archive, and nothing in Saved/
    #[arg(long)]
    no_archive: bool,
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    let (agent, name) = (call.agent()?, &call.name);
    let ending = if args.no_archive {
        "and keep nothing of it"
    } else {
        "keeping an archive"
    };
    let folder = agent.folder().display();
    call.console.confirm(&format!(
        "Delete {folder}, with the agent's files, chats and memory, {ending}?"
    ))?;
    service::remove(call, &agent).await?;
    if args.no_archive {
        portable::destroy(&call.layout, &agent).await?;
        return call.console.result(
            &json!({"agent": name, "archive": null, "saved": null}),
            format!("Deleted {name}."),
        );
    }

    let sandboxer = Sandboxer::probe(&call.layout)?;
    let Archived {
        archive,
        saved,
        exported,
    } = portable::archive_and_delete(&call.layout, &sandboxer, &agent).await?;
    export::note_left_out(call, &exported);
    let mut text = format!(
        "Deleted {name}.\n`lnk agent create {name} --from FILE` brings it back from {}\n",
        archive.display()
    );
    text.extend(saved.iter().map(|saved| {
        format!(
            "What an archive does not hold, such as the harnesses' homes, is in {}",
            saved.display()
        )
    }));
    call.console.result(
        &json!({"agent": name, "archive": archive, "saved": saved}),
        text,
    )
}
