//! Which of an archive's settings come with it unasked, and which need the user's yes.

use toml_edit::{DocumentMut, Item};

use crate::config::{Budget, Config, Limits};

/// Settings that give an agent nothing that a new one does not have, whatever their values. Any
/// other needs the user's yes, so a grant that is added later is safe until someone decides.
const HARMLESS: &[&str] = &[
    "format",
    "voice",
    "harness",
    "model",
    "context_window",
    "max_output",
    "network",
    "turn_timeout",
    "sleep_after",
    "timezone",
    "contract",
];
const BUDGET: &str = "budget";
const CONNECTIONS: &str = "connections";
const LIMITS: &str = "limits";
const SCHEDULES: &str = "schedules";

/// What settings ask for beyond what a new agent has.
pub struct Grants(toml::Table);

impl Grants {
    /// `written` is the text that `config` was read from.
    pub fn of(mut written: toml::Table, config: &Config) -> Self {
        written.retain(|key, _| !HARMLESS.contains(&key) && key != CONNECTIONS);
        for (table, raised) in [
            (BUDGET, Vec::from_iter(raised_limits(&config.budget))),
            (LIMITS, config.limits.higher_than(&Limits::default())),
        ] {
            if let Some(toml::Value::Table(limits)) = written.get_mut(table) {
                limits.retain(|key, _| raised.contains(&key));
            }
        }
        written.retain(|_, value| match value {
            toml::Value::Table(table) => !table.is_empty(),
            toml::Value::Array(list) => !list.is_empty(),
            _ => true,
        });
        Self(written)
    }

    /// As TOML, without comments to hide among. `None` if nothing is asked for.
    pub fn describe(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.to_string())
    }

    /// Takes them out of the settings. A limit that is stricter than a new agent's stays.
    pub fn withhold(&self, settings: &mut DocumentMut) {
        for (key, asked) in &self.0 {
            match (key.as_str(), asked) {
                (SCHEDULES, _) => pause_schedules(settings, |_| true),
                (BUDGET | LIMITS, toml::Value::Table(raised)) => {
                    if let Some(limits) = settings[key.as_str()].as_table_like_mut() {
                        for limit in raised.keys() {
                            limits.remove(limit);
                        }
                    }
                }
                _ => drop(settings.remove(key)),
            }
        }
    }
}

/// A bot's token is not in an archive, and one bot cannot serve two agents.
pub fn drop_connections(settings: &mut DocumentMut) {
    settings.remove(CONNECTIONS);
}

pub fn pause_schedules(settings: &mut DocumentMut, is_wanted: impl Fn(&str) -> bool) {
    let schedules = settings
        .as_table_mut()
        .get_mut(SCHEDULES)
        .and_then(Item::as_table_like_mut);
    for (name, schedule) in schedules.into_iter().flat_map(|all| all.iter_mut()) {
        if let Some(schedule) = schedule.as_table_like_mut()
            && is_wanted(name.get())
        {
            schedule.insert("paused", toml_edit::value(true));
        }
    }
}

/// The keys of the limits that are higher than a new agent's.
fn raised_limits(budget: &Budget) -> impl Iterator<Item = &'static str> {
    let Budget {
        daily_usd,
        daily_tokens,
        calls_per_turn,
    } = Budget::default();
    [
        (
            "daily_usd",
            f64::from(budget.daily_usd) > f64::from(daily_usd),
        ),
        ("daily_tokens", budget.daily_tokens > daily_tokens),
        ("calls_per_turn", budget.calls_per_turn > calls_per_turn),
    ]
    .into_iter()
    .filter_map(|(key, is_raised)| is_raised.then_some(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A new limit that nobody has classified would be withheld, and so lifted.
    #[test]
    fn every_setting_is_known_to_be_harmless_a_limit_or_a_grant() {
        let grants = [
            "fallback",
            "light_model",
            "hosts",
            "local_hosts",
            "shares",
            "tools",
            "programs",
            "program_folders",
            "env",
            "secrets",
            "web",
            SCHEDULES,
        ];
        let all = serde_json::json!(toml::from_str::<Config>("").unwrap());
        for key in all.as_object().unwrap().keys().map(String::as_str) {
            let is_known = HARMLESS.contains(&key)
                || grants.contains(&key)
                || [BUDGET, CONNECTIONS, LIMITS].contains(&key);
            assert!(is_known, "decide what a restore does with `{key}`");
        }
    }

    #[test]
    fn a_stricter_limit_stays_however_the_budget_is_written() {
        for text in [
            "[budget]\ndaily_usd = 1\ncalls_per_turn = 500\n",
            "budget = { daily_usd = 1.0, calls_per_turn = 500 }\n",
            "budget.daily_usd = 1\nbudget.calls_per_turn = 500\n",
        ] {
            let grants = Grants::of(text.parse().unwrap(), &toml::from_str(text).unwrap());
            assert_eq!(
                grants.describe().unwrap(),
                "[budget]\ncalls_per_turn = 500\n"
            );
            let mut settings = text.parse().unwrap();
            grants.withhold(&mut settings);
            let Config { budget, .. } = toml::from_str(&settings.to_string()).unwrap();
            assert_eq!(f64::from(budget.daily_usd), 1.0, "{text}");
            assert_eq!(budget.calls_per_turn, Budget::default().calls_per_turn);
        }
    }
}
