//! Telling a save that stopped halfway, as on a full disk, from a file that the user shortened.
//!
//! Such a save usually holds an edit too, so files are compared by their keys, not their text.

use toml_edit::{Document, Item, Table};

use super::document::Config;

/// The settings whose limits `text` lifts by having lost the end of `whole`. `config` is what
/// would come into force.
pub(super) fn lifted_limits(whole: &str, text: &str, config: &Config) -> Vec<&'static str> {
    let (lost, Ok(before)) = (lost_tail(whole, text), Config::from_toml(whole)) else {
        return Vec::new();
    };
    // An inline table is lost as one key.
    let is_lost = |key: &str| {
        let mut rests = lost
            .iter()
            .filter_map(|lost| key.strip_prefix(lost.as_str()));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let (budget, left) = (&before.budget, &config.budget);
    let settings = [
        ("voice.model", config.voice.model != before.voice.model),
        ("harness", config.harness != before.harness),
        ("model", config.model != before.model),
        ("network", config.network < before.network),
        ("contract", config.contract != before.contract),
        ("web.search", config.web != before.web),
        ("budget.daily_usd", left.daily_usd.0 > budget.daily_usd.0),
        (
            "budget.daily_tokens",
            left.daily_tokens > budget.daily_tokens,
        ),
        (
            "budget.calls_per_turn",
            left.calls_per_turn > budget.calls_per_turn,
        ),
        ("limits.memory", config.limits.memory > before.limits.memory),
        (
            "limits.processes",
            config.limits.processes > before.limits.processes,
        ),
    ];
    // To lose a whole share or schedule grants nothing.
    let opens_share = config.shares.iter().any(|share| {
        let was_read_only = before
            .shares
            .iter()
            .any(|it| it.path == share.path && it.read_only);
        was_read_only
            && !share.read_only
            && is_lost(&format!("shares.{}.read_only", share.path.display()))
    });
    let frees_schedule = config.schedules.iter().any(|(name, schedule)| {
        let now = &schedule.written;
        before.schedules.get(name).is_some_and(|was| {
            let flags = [
                ("paused", was.written.paused && !now.paused),
                ("by_agent", was.written.by_agent && !now.by_agent),
            ];
            flags
                .iter()
                .any(|(flag, is_off)| *is_off && is_lost(&format!("schedules.{name}.{flag}")))
        })
    });
    settings
        .map(|(key, is_wider)| (key, is_wider && is_lost(key)))
        .into_iter()
        .chain([("shares", opens_share), ("schedules", frees_schedule)])
        .filter_map(|(key, is_lifted)| is_lifted.then_some(key))
        .collect()
}

/// The last keys of `whole`, if `text` has all those before them and none of these.
pub(super) fn lost_tail(whole: &str, text: &str) -> Vec<String> {
    let (mut old, new) = (keys(whole), keys(text));
    let kept = old.iter().take_while(|key| new.contains(key)).count();
    let tail = old.split_off(kept);
    let last_line = text.trim_end().lines().last().unwrap_or_default().trim();
    let is_meant = (kept == 0 && !new.is_empty())
        || tail.iter().any(|key| new.contains(key))
        || (last_line.starts_with('#') && !whole.contains(last_line));
    if is_meant { Vec::new() } else { tail }
}

/// The dotted key of each value, in the order of the text. A share goes by its path.
fn keys(text: &str) -> Vec<String> {
    fn collect(table: &Table, prefix: &str, found: &mut Vec<(Option<usize>, String)>) {
        for (key, item) in table {
            match item {
                Item::Table(inner) => collect(inner, &format!("{prefix}{key}."), found),
                Item::ArrayOfTables(entries) => {
                    for entry in entries {
                        let path = entry.get("path").and_then(Item::as_str).unwrap_or_default();
                        collect(entry, &format!("{prefix}{key}.{path}."), found);
                    }
                }
                _ => found.push((item.span().map(|span| span.start), format!("{prefix}{key}"))),
            }
        }
    }
    let mut found = Vec::new();
    if let Ok(document) = Document::parse(text) {
        collect(document.as_table(), "", &mut found);
    }
    found.sort();
    found.into_iter().map(|(_, key)| key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: &str = "format = 1\nnetwork = 'none'\n# money\n[budget]\ndaily_usd = 1\n\
        [[shares]]\npath = '/a'\nread_only = true\n\
        [schedules.s]\ncron = '0 9 * * *'\ntext = 'hi'\npaused = true\n";

    fn lifted(text: &str) -> Vec<&'static str> {
        lifted_limits(WHOLE, text, &toml::from_str(text).unwrap())
    }

    fn up_to(word: &str) -> String {
        format!(
            "# mine\nmax_output = 9\n{}",
            &WHOLE[..WHOLE.find(word).unwrap()]
        )
    }

    #[test]
    fn a_lost_end_is_found_whatever_was_edited_before_it() {
        assert_eq!(lifted(&up_to("network")), ["network", "budget.daily_usd"]);
        assert_eq!(
            lifted(&up_to("ney").replace("none", "ask")),
            ["budget.daily_usd"]
        );
        assert_eq!(lifted(&up_to("read_only")), ["shares"]);
        assert_eq!(lifted(&up_to("paused")), ["schedules"]);
    }

    #[test]
    fn what_the_user_can_be_seen_to_mean_is_taken() {
        for text in [
            up_to("[[shares]]"),
            up_to("network") + "# The defaults will do.\n",
            up_to("[schedules").replace("true", "false"),
            WHOLE.replace("network = 'none'\n", ""),
            "model = 'echo'".into(),
        ] {
            assert!(lifted(&text).is_empty(), "{text}");
        }
    }
}
