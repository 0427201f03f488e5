//! `lnk agent connect` and `disconnect`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use lnk_agent::config::Service;
use lnk_chats::ServiceExt;
use lnk_core::connections::{self, ConnectOptions};

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// The chat service
    #[arg(value_parser = service_parser())]
    service: Service,
    /// Your user id there, instead of pairing with a code
    #[arg(long, value_name = "ID")]
    owner: Option<String>,
    /// Answer your mentions in this group too
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    group: Option<String>,
    /// Another server than the service's own; the token goes only there
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
}

pub fn service_parser() -> impl TypedValueParser<Value = Service> {
    PossibleValuesParser::new(Service::NAMES).try_map(|name| name.parse::<Service>())
}

pub async fn connect(call: &Invocation, args: Args) -> Outcome {
    let (context, console) = (call.context(), &call.console);
    let options = ConnectOptions {
        service: args.service,
        owner: args.owner,
        group: args.group,
        api_url: args.api_url,
    };
    let connected = connections::connect(context, options).await?;
    let (title, bot) = (connected.service.profile().title, &connected.bot);
    let mut text = format!("{} is on {title} as {bot}", call.name);
    if let Some(owner) = &connected.owner {
        text += &format!(", and listens only to {owner}");
    }
    text += ".\n";
    if !connected.is_agent_running {
        text += "The agent is not running; start it with `lnk agent start`.\n";
    }
    text.extend(connected.invitation.as_deref());
    let shown = console.result(&connected, console.for_agent(&text));
    if let Some(remark) =
        lnk_core::lifecycle::offer_service(call.context(), &context.agent()?).await
    {
        context.ui.note(&remark);
    }
    shown
}

pub async fn disconnect(call: &Invocation, service: Service) -> Outcome {
    let disconnected = connections::disconnect(call.context(), service).await?;
    let what = if disconnected.was_connected {
        "is disconnected, and its token forgotten"
    } else {
        "was not connected"
    };
    let text = format!("{} {what}.", service.profile().title);
    call.console.result(&disconnected, text)
}
