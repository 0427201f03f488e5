//! `lnk web`.

use std::num::NonZeroU16;
use std::process::ExitCode;

use lnk_agent::Report;
use lnk_agent::ui::Ui;
use lnk_web::{Dashboard, SignIn};
use serde_json::json;

use super::{Invocation, Outcome};
use crate::console::Console;

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<NonZeroU16>,
}

pub async fn run(call: &Invocation, Args { port }: Args) -> Outcome {
    let dashboard = Dashboard::bind(&call.layout, port).await?;
    let sign_in = dashboard.sign_in();
    tokio::select! {
        () = dashboard.serve() => Ok(ExitCode::SUCCESS),
        failed = offer_addresses(&call.console, &sign_in) => failed,
    }
}

/// Prints one address, and another at each Enter.
async fn offer_addresses(console: &Console, sign_in: &SignIn) -> Outcome {
    let print = || -> Result<(), Report> {
        let address = sign_in.address();
        console.print_line(&json!({"address": address}), &address)
    };
    print()?;
    console.note(match console.can_ask() {
        true => {
            "Open that address; it works once. Enter prints another, and Ctrl-C ends the dashboard."
        }
        false => "Open that address; it works once.",
    });
    while !console.typed_line().await.is_empty() {
        print()?;
    }
    std::future::pending().await
}
