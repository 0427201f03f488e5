//! `lnk agent secret`.

use lnk_agent::config::{QueryParameter, Secret, SecretHost};
use lnk_core::secrets::{self, Listed};
use lnk_core::text::table;

use super::{Invocation, Outcome};

// Names are parsed later than clap would, since it repeats a wrong one, which may be NAME=VALUE.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Let the agent use a secret at some hosts; its value comes from NAME, NAME_FILE or a prompt
    Add {
        /// The variable that holds a placeholder for it in the agent's shell
        name: String,
        /// A host that may be sent the secret, over HTTPS
        #[arg(long = "host", value_name = "HOST[:PORT]", required = true)]
        hosts: Vec<SecretHost>,
        /// Put it in this query parameter too, and not only in headers
        #[arg(long, value_name = "PARAMETER")]
        query: Option<QueryParameter>,
        /// Allow only requests that read, such as GET
        #[arg(long)]
        read_only: bool,
    },
    /// List the secrets, without their values
    List,
    /// Forget a secret, which stops working at once
    Remove {
        /// As `secret list` shows it
        name: String,
    },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let (context, console) = (call.context(), &call.console);
    match command {
        Command::Add {
            name,
            hosts,
            query,
            read_only,
        } => {
            let secret = Secret {
                hosts,
                query,
                read_only,
            };
            let added = secrets::add(context, name.parse()?, secret, None).await?;
            let lines = added
                .iter()
                .map(|(name, it)| format!("Added {name}: {}", uses(&it.secret)));
            console.result(&added, String::from_iter(lines))
        }
        Command::List => {
            let listed = secrets::list(context)?;
            let rows = listed.iter().map(|(name, Listed { secret, has_value })| {
                let mut text = uses(secret);
                if !has_value {
                    text += &format!("; it needs a value: `{}`", secret.command(name));
                }
                [name.to_string(), console.for_agent(&text)]
            });
            console.result(&listed, table(rows))
        }
        Command::Remove { name } => {
            let done = secrets::remove(context, name.parse()?).await?;
            console.result(&done, format!("Removed {}.", done.removed))
        }
    }
}

fn uses(secret: &Secret) -> String {
    let mut parts = Vec::from_iter(secret.hosts.iter().map(ToString::to_string));
    parts.extend(secret.query.iter().map(|it| format!("also as ?{it}=")));
    parts.extend(secret.read_only.then(|| "read-only".into()));
    parts.join(", ")
}
