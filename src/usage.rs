//! `lnk agent usage`.

use lnk_agent::config::Usd;
use lnk_agent::text::local_time;
use lnk_core::text::table;
use lnk_core::usage::{self, Group};
use lnk_models::spend::{Entry, Total};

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
    if args.calls {
        let entries = usage::calls(call.context(), args.days)?;
        return call.console.result(&entries, list(&entries));
    }
    let summary = usage::summary(call.context(), args.days)?;
    let mut closing = format!(
        "The agent has spent {} since {}. {}\nPrices are those of {}.",
        cost(&summary.total),
        summary.since,
        summary.budget_in_words,
        summary.prices_date,
    );
    closing.extend((summary.total.estimated > 0).then_some(" A ~ marks an estimate."));
    if summary.total.cache_read_tokens + summary.total.cache_write_tokens > 0 {
        closing += &match summary.total.cache_saved_usd {
            saved @ 0.0.. => format!("\nCaching saved {}.", Usd::near(saved)),
            lost => format!(
                "\nCaching has cost {} more than it saved.",
                Usd::near(-lost)
            ),
        };
    }
    let text = [
        chart(&summary.days),
        totals("CHAT", &summary.chats),
        totals("MODEL", &summary.models),
        closing,
    ];
    call.console.result(&summary, text.join("\n"))
}

/// By cost, or by calls where nothing cost anything.
fn chart(days: &[Group]) -> String {
    let is_free = days.iter().all(|day| f64::from(day.total.usd) == 0.0);
    let size = |total: &Total| {
        if is_free {
            total.calls as f64
        } else {
            total.usd.into()
        }
    };
    let largest = days.iter().map(|day| size(&day.total));
    let largest = largest.fold(f64::MIN_POSITIVE, f64::max);
    let first_used = days.iter().position(|day| day.total.calls > 0);
    let days = &days[first_used.unwrap_or(days.len().saturating_sub(1))..];
    let rows = days.iter().map(|day @ Group { total, .. }| {
        let bar = "█".repeat((size(total) / largest * BAR_WIDTH).ceil() as usize);
        [day.name().into(), total.calls.to_string(), cost(total), bar]
    });
    let heading = ["DAY", "CALLS", "COST", ""].map(String::from);
    table([heading].into_iter().chain(rows))
}

fn totals(title: &str, groups: &[Group]) -> String {
    let rows = groups.iter().map(|group| {
        let [a, b, c, d, e] = figures(&group.total);
        let (name, calls) = (group.name().into(), group.total.calls.to_string());
        [name, calls, a, b, c, d, e]
    });
    let [a, b, c, d, e] = FIGURES;
    let heading = [title, "CALLS", a, b, c, d, e].map(String::from);
    table([heading].into_iter().chain(rows))
}

fn list(entries: &[Entry]) -> String {
    let rows = entries.iter().map(|entry| {
        let [a, b, c, d, e] = figures(&entry.total);
        let took = entry.latency_ms.map_or("-".into(), |ms| format!("{ms} ms"));
        let (at, chat, model) = (local_time(entry.at), &entry.chat, &entry.model);
        [at, chat.clone(), model.clone(), took, a, b, c, d, e]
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
    let mark = if total.estimated > 0 { "~" } else { "" };
    format!("{mark}{}", total.usd)
}
