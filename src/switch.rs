//! `lnk agent use`.

use lnk_agent::Name;
use lnk_agent::model::ModelName;
use lnk_core::lifecycle::{self, Used};
use lnk_core::text::{row, table};
use lnk_harness::switch::Switched;
use lnk_supervisor::protocol::Target;

use super::{Invocation, Outcome, start};

#[derive(clap::Args)]
pub struct Args {
    /// The program to run the agent from now on
    #[arg(long)]
    harness: Name,
    /// The model to change to in the same step
    #[arg(long)]
    model: Option<ModelName>,
}

pub async fn run(call: &Invocation, Args { harness, model }: Args) -> Outcome {
    match lifecycle::use_harness(call.context(), Target { harness, model }).await? {
        Used::Started(started) => start::show(call, &started),
        Used::Switched(switched) => {
            let text = call.console.for_agent(&report(&switched));
            call.console.result(&switched, text)
        }
    }
}

fn report(switched @ Switched { from, to, .. }: &Switched) -> String {
    let rows = lifecycle::switch_report(switched).into_iter();
    let rows = rows.map(|(label, text)| row(label, text));
    format!("Switched from {from} to {to}.\n{}", table(rows))
}
