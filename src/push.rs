//! `lnk agent push`.

use lnk_core::agents::{self, PushOptions};

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Where to publish it: REGISTRY/NAME[:TAG]
    reference: String,
    /// Publish its memory and Owner.md too
    #[arg(long)]
    memory: bool,
}

pub async fn run(call: &Invocation, Args { reference, memory }: Args) -> Outcome {
    let pushed = agents::push(call.context(), PushOptions { reference, memory }).await?;
    let text = format!(
        "Pushed {} to {}\nPull exactly this with `lnk agent create NAME --from oci://{}`",
        call.name, pushed.reference, pushed.pinned
    );
    call.console.result(&pushed, text)
}
