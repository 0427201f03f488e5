//! `lnk plugin`.

use lnk_agent::Name;
use lnk_core::plugins::{self, AddOptions, Listed};
use lnk_core::text::table;
use lnk_harness::plugin::Source;

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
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
    Remove {
        /// As `plugin list` shows it
        name: Name,
    },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let (context, console) = (call.context(), &call.console);
    match command {
        Command::Add { source, key } => {
            let added = plugins::add(context, AddOptions { source, key }).await?;
            let next = match added.version {
                Some(_) => console.for_agent("`lnk agent use --harness H` moves an agent to it"),
                None => format!(
                    "Try it with `lnk agent harness check --harness {}`",
                    added.plugin
                ),
            };
            console.result(&added, format!("Added {}. {next}.", added.label))
        }
        Command::List => {
            let listed = plugins::list(context).await?;
            let heading = ["PLUGIN", "VERSION", "HARNESSES", "FROM"].map(String::from);
            let rows = [heading].into_iter().chain(listed.iter().map(row));
            console.result(&listed, table(rows))
        }
        Command::Remove { name } => {
            let done = plugins::remove(context, name).await?;
            console.result(&done, format!("Removed {}", done.removed))
        }
    }
}

fn row(listed: &Listed) -> [String; 4] {
    let version = listed.version.as_ref().map(ToString::to_string);
    [
        listed.plugin.to_string(),
        version.unwrap_or_else(|| "unusable".into()),
        listed.harnesses.join(", "),
        match (listed.added, listed.is_manifest) {
            (true, true) => "added, from a manifest".into(),
            (true, false) => format!("added, {}", plugins::signer(listed.key.as_ref())),
            (false, _) => "beside lnk".into(),
        },
    ]
}
