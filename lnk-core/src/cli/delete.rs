//! `lnk agent delete`.

use serde_json::json;

use super::{Invocation, Outcome, export, service};
use crate::keys::Keys;
use crate::report::Report;
use crate::supervisor::Lock;

#[derive(clap::Args)]
pub struct Args {
    /// Keep no archive of it
    #[arg(long)]
    no_archive: bool,
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    let agent = call.agent()?;
    let ending = if args.no_archive {
        "and keep no archive"
    } else {
        "keeping an archive"
    };
    let folder = agent.folder().display();
    call.console.confirm(&format!(
        "Delete {folder}, with the agent's files, chats and memory, {ending}?"
    ))?;
    service::remove(call, &agent).await?;
    let lock = Lock::take(&agent).await.map_err(Report::plain)?;
    let _lock =
        lock.ok_or_else(|| Report::new("the agent was started again, so it was not deleted"))?;

    crate::update::recover_all(&agent)?;
    let archives = call.layout.root.join("Archives");
    let name = format!(
        "{}-{}.tar.gz",
        call.name,
        jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")
    );
    let archive = (!args.no_archive).then(|| archives.join(name));
    if let Some(archive) = &archive {
        fs_err::create_dir_all(&archives).map_err(Report::plain)?;
        let saved = export::save(call, &agent, archive).await;
        saved.map_err(|error| {
            error.hint("nothing was deleted; --no-archive deletes it without an archive")
        })?;
    }
    Keys::of(&call.layout, &agent).forget_own()?;
    agent.delete()?;
    let kept = archive.iter().map(|archive| {
        format!(
            "\n`lnk agent create {} --from FILE` brings it back from {}",
            call.name,
            archive.display()
        )
    });
    call.console.result(
        &json!({"agent": call.name, "archive": archive}),
        format!("Deleted {}.{}", call.name, kept.collect::<String>()),
    )
}
