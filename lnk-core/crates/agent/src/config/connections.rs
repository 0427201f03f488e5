//! The `[connections.<service>]` tables of `agent.toml`.

use serde::{Deserialize, Serialize};
use toml_edit::{Array, DocumentMut, Item, Table};

use super::{ConfigError, ConfigFile};
pub use crate::chat_key::Service;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    /// The one user whose messages count. `None` until somebody has paired.
    pub owner: Option<String>,
    /// The groups in which the owner's mentions count.
    #[serde(default)]
    pub groups: Vec<String>,
}

impl ConfigFile {
    /// Makes sure of the service's table, and gives it `owner` and one more `group`.
    pub fn connect(
        &self,
        service: Service,
        owner: Option<&str>,
        group: Option<&str>,
    ) -> Result<(), ConfigError> {
        self.edit("connections", |document: &mut DocumentMut| {
            let mut unwritten = Table::new();
            unwritten.set_implicit(true);
            let Some(all) = document
                .entry("connections")
                .or_insert(Item::Table(unwritten))
                .as_table_like_mut()
            else {
                return;
            };
            if !all.contains_key(&service.to_string()) {
                all.insert(&service.to_string(), toml_edit::table());
            }
            let Some(table) = all
                .get_mut(&service.to_string())
                .and_then(Item::as_table_like_mut)
            else {
                return;
            };
            if let Some(owner) = owner {
                *table.entry("owner").or_insert(Item::None) = toml_edit::value(owner);
            }
            if let Some(group) = group
                && let Some(groups) = table
                    .entry("groups")
                    .or_insert(toml_edit::value(Array::new()))
                    .as_array_mut()
                && !groups.iter().any(|known| known.as_str() == Some(group))
            {
                groups.push(group);
            }
        })
    }

    pub fn disconnect(&self, service: Service) -> Result<(), ConfigError> {
        self.edit("connections", |document| {
            if let Some(all) = document
                .get_mut("connections")
                .and_then(Item::as_table_like_mut)
            {
                all.remove(&service.to_string());
            }
        })
    }
}
