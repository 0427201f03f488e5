//! Which of an agent's settings may come with it.

use toml_edit::{DocumentMut, Item};

/// Settings that give an agent nothing that a new one does not have. Any other needs the user's
/// yes, so that a setting which is added later is safe until someone decides otherwise.
const HARMLESS: [&str; 8] = [
    "format",
    "harness",
    "model",
    "context_window",
    "network",
    "turn_timeout",
    "sleep_after",
    "contract",
];
const SCHEDULES: &str = "schedules";

pub struct Settings<'a>(pub &'a mut DocumentMut);

impl Settings<'_> {
    /// A bot's token is not in an archive, and one bot cannot serve two agents.
    pub fn drop_connections(&mut self) {
        self.0.remove("connections");
    }

    pub fn pause_schedules(&mut self) {
        let schedules = self.0.get_mut(SCHEDULES).and_then(Item::as_table_like_mut);
        for (_, schedule) in schedules
            .into_iter()
            .flat_map(|schedules| schedules.iter_mut())
        {
            schedule
                .as_table_like_mut()
                .map(|schedule| schedule.insert("paused", toml_edit::value(true)));
        }
    }

    /// The settings that need the user's yes, as TOML without comments to hide among.
    pub fn grants(&self) -> String {
        let mut grants: toml::Table = self.0.to_string().parse().unwrap_or_default();
        grants.retain(|key, _| !HARMLESS.contains(&key));
        grants.to_string()
    }

    pub fn drop_grants(&mut self) {
        self.pause_schedules();
        self.0
            .retain(|key, _| HARMLESS.contains(&key) || key == SCHEDULES);
    }
}
