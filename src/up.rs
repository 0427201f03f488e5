//! `lnk up models`.

use lnk_core::models::{self, ListOptions, ListedModel};
use lnk_core::text::table;
use lnk_models::local::{self, Address, HOW_TO_GET_ONE};

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the models of your own servers: Ollama, LM Studio, llama.cpp, vLLM and Jan
    Models {
        /// Look at this server, and remember it instead of the usual ports; its key is LOCAL_API_KEY
        #[arg(long)]
        url: Option<Address>,
        /// Forget the remembered servers first
        #[arg(long)]
        forget: bool,
    },
}

pub async fn run(call: &Invocation, Command::Models { url, forget }: Command) -> Outcome {
    let found = models::list_local(call.context(), ListOptions { url, forget }).await?;
    let text = match found.servers.first() {
        None => format!(
            "There is no local model: no model server answers at {}.\nTo get one, {HOW_TO_GET_ONE}.",
            local::listed(&found.searched)
        ),
        Some(server) if found.models.is_empty() => {
            format!("{server} has no model yet. Get one there, as with `ollama pull qwen3`.")
        }
        Some(_) => show(&found.models),
    };
    call.console.result(&found, call.console.for_agent(&text))
}

fn show(rows: &[ListedModel]) -> String {
    let heading = ["MODEL", "WINDOW", "SERVER", "WORKS WITH"].map(String::from);
    let lines = rows.iter().map(|row| {
        [
            row.name.to_string(),
            row.model.window.map_or("?".into(), |it| it.to_string()),
            match &row.model.remote_host {
                Some(host) => format!("{host} (cloud), through {}", row.server),
                None => row.server.to_string(),
            },
            match row.refusals.first() {
                Some(reason) if row.harnesses.is_empty() => format!("none: {reason}"),
                _ => row.harnesses.join(", "),
            },
        ]
    });
    let table = table([heading].into_iter().chain(lines));
    format!("{table}\nUse one with `lnk agent start --model MODEL`.")
}
