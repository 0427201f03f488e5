//! `lnk agent create`.

use lnk_agent::model::ModelName;
use lnk_agent::{Name, Remedy};
use lnk_core::Context;
use lnk_core::agents::{self, CreateOptions, Pulled};

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// The new agent's name
    name: Name,
    /// The program that runs it [default: openclaw]
    #[arg(long)]
    harness: Option<Name>,
    /// PROVIDER/ID (see `lnk provider list`), a local model's name, or echo
    #[arg(long)]
    model: Option<ModelName>,
    /// Fork another agent, restore an exported one, adopt a workspace, or pull from a registry
    #[arg(long, value_name = "AGENT|FILE|FOLDER|oci://REFERENCE")]
    from: Option<String>,
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    let context = Context {
        name: &args.name,
        ..call.context()
    };
    let options = CreateOptions {
        harness: args.harness,
        model: args.model,
        from: args.from,
    };
    let created = agents::create(context, options).await?;
    let (name, folder) = (&created.agent, created.folder.display());
    let adopted = String::from_iter(created.adopted.iter().map(ToString::to_string));
    let next = Remedy::from(adopted + "Start it with `lnk agent start`.").for_shell(name);
    let pulled = String::from_iter(created.pulled.iter().map(describe));
    let text = format!("Made the agent {name} in {folder}\n{pulled}{next}");
    call.console.result(&created, text)
}

fn describe(pulled: &Pulled) -> String {
    let mut text = format!("Pulled {}\n", pulled.pinned);
    if !pulled.taken.is_empty() {
        text += &format!("Took {}.\n", pulled.taken.join(", "));
    }
    if let Some(kept) = &pulled.kept {
        text += &format!("The artifact's other files are in {}.\n", kept.display());
    }
    text
}
