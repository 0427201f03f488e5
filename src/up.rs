//! `lnk up models`.

use lnk_agent::keys::Credential;
use lnk_agent::model::ModelName;
use lnk_agent::{Report, secrets};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::local;
use lnk_models::local::{
    Address, HOW_TO_GET_ONE, Listing, LocalError, LocalModel, Server, address, key,
};
use serde::Serialize;

use super::console::table;
use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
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
    let named = match &url {
        Some(url) => Some((url, list_named(call, url).await?)),
        None => None,
    };
    // Only now, so that an address that is refused changes nothing.
    if forget {
        address::forget_all(layout)?;
    }
    let (places, listings) = match named {
        Some((url, (listing, credential))) => {
            if let Some(credential) = credential {
                key::save(layout, url, &credential)?;
            }
            address::remember(layout, url).map_err(Report::plain)?;
            (vec![url.clone()], vec![listing])
        }
        None => {
            let places = address::places(layout)?;
            let survey = local::survey(layout, &places).await?;
            let mut refusals = survey.refusals;
            if refusals.len() == places.len()
                && let Some(refusal) = refusals.pop()
            {
                return Err(refusal.into());
            }
            for refusal in refusals {
                call.console
                    .note(&format!("warning: {}", Report::from(refusal)));
            }
            (places, survey.listings)
        }
    };
    let silence = format!("no model server answers at {}", local::listed(&places));

    let plugins = Harness::all(layout, &Sandboxer::probe(layout)?).await;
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

/// The server's models, and the key that it took. A key is sent only to a server that asks for one.
async fn list_named(
    call: &Invocation,
    url: &Address,
) -> Result<(Listing, Option<Credential>), Report> {
    let demand = match local::list(url, None).await {
        Err(demand @ LocalError::NeedsKey { .. }) => demand,
        listing => return Ok((listing?, None)),
    };
    key::check_nearby(url)?;
    let credential = match (
        secrets::from_env(key::VARIABLE)?,
        key::saved(&call.layout, url),
    ) {
        (Some(given), _) => key::credential(url, &given)?,
        (None, Ok(Some(saved))) => saved,
        (None, _) if call.console.can_ask() => {
            let prompt = dialoguer::Password::new().with_prompt(format!("API key of {url}"));
            key::credential(url, &prompt.interact().map_err(Report::plain)?)?
        }
        (None, _) => return Err(demand.into()),
    };
    let listing = local::list(url, Some(credential.clone())).await?;
    Ok((listing, Some(credential)))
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
