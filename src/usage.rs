//! `lnk agent usage`.

use jiff::ToSpan;
use lnk_agent::Report;
use lnk_agent::text::local_time;
use lnk_models::spend::{Entry, Grouping, Ledger, Total, prices};
use serde_json::{Value, json};

use super::console::table;
use super::{Invocation, Outcome};

const BAR_WIDTH: f64 = 30.0;
const FIGURES: [&str; 5] = ["INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "COST"];

#[derive(clap::Args)]
pub struct Args {
    /// How many days to show, today included
    #[arg(long, default_value_t = 14, value_parser = clap::value_parser!(u16).range(1..=3660))]
    days: u16,
    /// List every call instead
    #[arg(long)]
    calls: bool,
}

pub fn run(call: &Invocation, args: &Args) -> Outcome {
    let agent = call.agent()?;
    let (config, ledger) = (agent.config()?, Ledger::open(&agent)?);
    let today = ledger.today()?.date;
    let since = today.checked_sub((i32::from(args.days) - 1).days());
    let since = since.map_err(Report::plain)?;
    if args.calls {
        let entries = ledger.entries(since)?;
        return call.console.result(&entries, list(&entries));
    }

    let mut spent = ledger.totals(since, Grouping::Day)?;
    let days = since.series(1.day()).take(args.days.into()).map(|day| {
        let found = spent.iter().position(|(name, _)| *name == day.to_string());
        found.map_or((day.to_string(), Total::default()), |at| {
            spent.swap_remove(at)
        })
    });
    let days = Vec::from_iter(days);
    let chats = ledger.totals(since, Grouping::Chat)?;
    let models = ledger.totals(since, Grouping::Model)?;
    let total = ledger.total(since)?;
    let summary = format!(
        "The agent has spent {} since {since}. {}\nPrices are those of {}.{}",
        total.usd,
        lnk_models::spend::describe_budget(&agent, &config),
        prices::date(),
        if total.estimated > 0 {
            " A ~ marks an estimate."
        } else {
            ""
        }
    );
    let text = [
        chart(&days),
        totals("CHAT", &chats),
        totals("MODEL", &models),
        summary,
    ];
    let value = json!({
        "days": keyed("day", &days), "chats": keyed("chat", &chats), "models": keyed("model", &models),
        "total": total, "budget": config.budget, "prices_date": prices::date(),
    });
    call.console.result(&value, text.join("\n"))
}

/// By cost, or by calls where nothing cost anything.
fn chart(days: &[(String, Total)]) -> String {
    let is_free = days.iter().all(|(_, total)| f64::from(total.usd) == 0.0);
    let size = |total: &Total| {
        if is_free {
            total.calls as f64
        } else {
            total.usd.into()
        }
    };
    let largest = days.iter().map(|(_, total)| size(total));
    let largest = largest.fold(f64::MIN_POSITIVE, f64::max);
    let rows = days.iter().map(|(day, total)| {
        let bar = "█".repeat((size(total) / largest * BAR_WIDTH).ceil() as usize);
        [day.clone(), total.calls.to_string(), cost(total), bar]
    });
    let heading = ["DAY", "CALLS", "COST", ""].map(String::from);
    table([heading].into_iter().chain(rows))
}

fn totals(title: &str, groups: &[(String, Total)]) -> String {
    let rows = groups.iter().map(|(name, total)| {
        let [a, b, c, d, e] = figures(total);
        [name.clone(), total.calls.to_string(), a, b, c, d, e]
    });
    let [a, b, c, d, e] = FIGURES;
    let heading = [title, "CALLS", a, b, c, d, e].map(String::from);
    table([heading].into_iter().chain(rows))
}

fn list(entries: &[Entry]) -> String {
    let rows = entries.iter().map(|entry| {
        let [a, b, c, d, e] = figures(&entry.total);
        let took = entry.latency_ms.map_or("-".into(), |ms| format!("{ms} ms"));
        [
            local_time(entry.at),
            entry.chat.clone(),
            entry.model.clone(),
            took,
            a,
            b,
            c,
            d,
            e,
        ]
    });
    let [a, b, c, d, e] = FIGURES;
    let heading = ["TIME", "CHAT", "MODEL", "TOOK", a, b, c, d, e].map(String::from);
    table([heading].into_iter().chain(rows))
}

fn figures(total: &Total) -> [String; 5] {
    [
        total.input_tokens.to_string(),
        total.output_tokens.to_string(),
        total.cache_read_tokens.to_string(),
        total.cache_write_tokens.to_string(),
        cost(total),
    ]
}

fn cost(total: &Total) -> String {
    format!(
        "{}{}",
        if total.estimated > 0 { "~" } else { "" },
        total.usd
    )
}

fn keyed(key: &str, groups: &[(String, Total)]) -> Value {
    let named = |(name, total): &(String, Total)| {
        let mut group = json!(total);
        group[key] = name.as_str().into();
        group
    };
    groups.iter().map(named).collect()
}
