//! `lnk provider`.

use lnk_agent::config::Usd;
use lnk_agent::model::{ApiName, OwnPrice, Provider};
use lnk_core::providers::{self, AddOptions, KeyState, ListedProvider};
use lnk_core::text::table;

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add or change a provider; for a built-in one, save its key or your own prices
    Add(AddArgs),
    /// List the providers, and whether each has a key
    List,
    /// Remove a provider that was added, with its keys
    Remove {
        /// As `provider list` shows it
        name: Provider,
    },
}

#[derive(clap::Args)]
pub struct AddArgs {
    /// What comes before the slash in its models' names
    name: Provider,
    /// The address of its API, such as https://llm.example.com/v1
    #[arg(long)]
    url: Option<String>,
    /// The API that it has. By default, chat
    #[arg(long, value_name = "chat|responses|messages", value_parser = api)]
    api: Option<ApiName>,
    /// The variable that holds its key. By default, it gets no key
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
    /// Dollars for a million tokens that a model reads
    #[arg(long, value_name = "USD", value_parser = dollars, requires = "output_price")]
    input_price: Option<Usd>,
    /// Dollars for a million tokens that a model writes
    #[arg(long, value_name = "USD", value_parser = dollars, requires = "input_price")]
    output_price: Option<Usd>,
    /// Dollars for a million tokens from its cache. By default, the input's price
    #[arg(long, value_name = "USD", value_parser = dollars, requires = "input_price")]
    cached_price: Option<Usd>,
    /// The model that the prices are for, as ID or NAME/ID. By default, all of its models
    #[arg(long, value_name = "ID", requires = "input_price")]
    model: Option<String>,
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let (context, console) = (call.context(), &call.console);
    match command {
        Command::Add(args) => {
            let options = AddOptions::from(args);
            let priced = match (options.price.is_some(), options.model_id()) {
                (false, _) => String::new(),
                (true, None) => ", with your price for all its models".to_owned(),
                (true, Some(id)) => format!(", with your price for {}/{id}", options.name),
            };
            let added = providers::add(context, options).await?;
            let key = match (&added.key_variable, added.key) {
                (Some(variable), KeyState::Missing) => format!("set {variable} and "),
                _ => String::new(),
            };
            let name = &added.name;
            let text = format!(
                "Saved {name}{priced}. To use it, {key}run `lnk agent start --model {name}/ID`."
            );
            console.result(&added, console.for_agent(&text))
        }
        Command::List => {
            let listed = providers::list(context)?;
            let heading = ["PROVIDER", "KEY", "VARIABLE", "ADDRESS", "ALSO"].map(String::from);
            let rows = [heading].into_iter().chain(listed.iter().map(row));
            console.result(&listed, table(rows))
        }
        Command::Remove { name } => {
            let done = providers::remove(context, name).await?;
            let what = if done.built_in {
                "your prices and the key that new agents get for "
            } else {
                ""
            };
            console.result(&done, format!("Removed {what}{}", done.removed))
        }
    }
}

impl From<AddArgs> for AddOptions {
    fn from(args: AddArgs) -> Self {
        let price = args.input_price.zip(args.output_price);
        Self {
            name: args.name,
            url: args.url,
            api: args.api,
            key_env: args.key_env,
            price: price.map(|(input, output)| OwnPrice {
                input,
                output,
                cached: args.cached_price,
            }),
            model: args.model,
        }
    }
}

fn api(text: &str) -> Result<ApiName, &'static str> {
    text.parse()
        .map_err(|_| "write chat, responses or messages")
}

fn dollars(text: &str) -> Result<Usd, String> {
    let number = text.trim_start_matches('$').parse().unwrap_or(f64::NAN);
    Usd::try_from(number).map_err(|error| error.to_string())
}

fn row(listed: &ListedProvider) -> [String; 5] {
    let own_prices = (!listed.prices.is_empty()).then(|| "your prices".to_owned());
    let also = listed.services.iter().cloned().chain(own_prices);
    [
        listed.name.to_string(),
        listed.key.to_string(),
        listed.key_variable.clone().unwrap_or_default(),
        listed.url.clone(),
        Vec::from_iter(also).join(", "),
    ]
}
