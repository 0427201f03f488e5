//! `lnk up models`.

use serde::Serialize;

use super::console::table;
use super::{Invocation, Outcome};
use crate::confine::Confiner;
use crate::local::{self, Address, HOW_TO_GET_ONE, Listing, LocalModel, Server, address};
use crate::model::ModelName;
use crate::plugin::Harness;
use crate::report::Report;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the models of your own servers: Ollama, LM Studio, llama.cpp, vLLM and Jan
    Models {
        /// Look at this server, and remember it instead of the usual ports
        #[arg(long)]
        url: Option<Address>,
        /// Forget the remembered servers first
        #[arg(long)]
        forget: bool,
    },
}

#[derive(Serialize)]
struct Row<'a> {
    /// What follows `--model`.
    name: ModelName,
    server: &'a Server,
    #[serde(flatten)]
    model: &'a LocalModel,
    /// Those that can use it.
    harnesses: Vec<&'a str>,
    /// Why the others cannot.
    refusals: Vec<String>,
}

pub async fn run(call: &Invocation, Command::Models { url, forget }: Command) -> Outcome {
    let layout = &call.layout;
    if forget {
        address::forget_all(layout).map_err(Report::plain)?;
    }
    let places = match &url {
        Some(url) => vec![url.clone()],
        None => address::places(layout)?,
    };
    let listings = local::survey(&places).await?;
    let silence = format!("no model server answers at {}", local::listed(&places));
    match &url {
        Some(_) if listings.is_empty() => {
            return Err(Report::new(silence).hint("start the server, or check its address"));
        }
        Some(url) => address::remember(layout, url).map_err(Report::plain)?,
        None => {}
    }

    let plugins = Harness::all(layout, &Confiner::probe(layout)?).await;
    let working = plugins.map_err(Report::plain)?.into_iter().flatten();
    let harnesses = Vec::from_iter(working.flatten());
    let rows = listings.iter().flat_map(|Listing { server, models }| {
        models.iter().map(|model| row(server, model, &harnesses))
    });
    let rows = Vec::from_iter(rows);
    let text = match listings.first() {
        None => format!("There is no local model: {silence}.\nTo get one, {HOW_TO_GET_ONE}."),
        Some(Listing { server, .. }) if rows.is_empty() => {
            format!("{server} has no model yet. Get one there, as with `ollama pull qwen3`.")
        }
        Some(_) => show(&rows),
    };
    call.console.result(&rows, call.console.for_agent(&text))
}

fn row<'a>(server: &'a Server, model: &'a LocalModel, harnesses: &'a [Harness]) -> Row<'a> {
    let mut row = Row {
        name: ModelName::Local(model.id.clone()),
        server,
        model,
        harnesses: Vec::new(),
        refusals: Vec::new(),
    };
    for harness in harnesses {
        match model.check(server, &harness.manifest) {
            Ok(()) => row.harnesses.push(harness.name()),
            Err(refusal) => row.refusals.push(refusal.to_string()),
        }
    }
    row
}

fn show(rows: &[Row<'_>]) -> String {
    let heading = ["MODEL", "WINDOW", "SERVER", "WORKS WITH"].map(String::from);
    let lines = rows.iter().map(|row| {
        [
            row.name.to_string(),
            row.model.window.map_or("?".into(), |it| it.to_string()),
            row.server.to_string(),
            match row.refusals.first() {
                Some(reason) if row.harnesses.is_empty() => format!("none: {reason}"),
                _ => row.harnesses.join(", "),
            },
        ]
    });
    let table = table([heading].into_iter().chain(lines));
    format!("{table}\nUse one with `lnk agent start --model MODEL`.")
}
