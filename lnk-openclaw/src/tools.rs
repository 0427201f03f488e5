//! The MCP servers that Link fronts, among the user's own in OpenClaw's settings.

use std::collections::BTreeSet;
use std::path::PathBuf;

use link_plugin::asp::Tool;
use link_plugin::files;
use link_plugin::setup::{Place, var};
use serde_json::json;

use crate::settings::{Settings, variable};
use crate::{Error, program};

pub struct Tools<'a> {
    settings: &'a Settings,
    /// Lists the servers that Link added.
    record: PathBuf,
}

impl<'a> Tools<'a> {
    pub fn new(place: &Place, settings: &'a Settings) -> Self {
        Self {
            settings,
            record: program::state_folder(place).join(".lnk-tools.json"),
        }
    }

    /// The servers that the user added.
    pub fn users_own(&self) -> Result<Vec<Tool>, Error> {
        let links: BTreeSet<String> = files::read_json(&self.record)?;
        let servers = self
            .settings
            .read()?
            .get(&["mcp", "servers"])
            .unwrap_or_default();
        let names = servers
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name);
        Ok(names
            .filter(|name| !links.contains(*name))
            .map(|name| Tool { name: name.clone() })
            .collect())
    }

    pub fn set(&self, tools: &[String]) -> Result<(), Error> {
        let old: BTreeSet<String> = files::read_json(&self.record)?;
        if old.is_empty() && tools.is_empty() {
            return Ok(());
        }
        let (users, settings, mut new) =
            (self.users_own()?, self.settings.read()?, BTreeSet::new());
        for tool in tools {
            let mut name = tool.clone();
            while users.iter().any(|own| own.name == name) {
                name += "-lnk";
            }
            let server = json!({
                "url": format!("{}/tools/{tool}", variable(var::DOOR)),
                "transport": "streamable-http",
                "headers": {"Authorization": format!("Bearer {}", variable(var::DOOR_TOKEN))},
            });
            settings.set(&["mcp", "servers", &name], &server);
            new.insert(name);
        }
        old.difference(&new)
            .for_each(|name| settings.remove(&["mcp", "servers", name]));

        // Recorded before they are written, and forgotten after they are removed, in case of a kill.
        files::write(&self.record, format!("{:#}\n", json!(&old | &new)))?;
        self.settings.write(&settings)?;
        files::write(&self.record, format!("{:#}\n", json!(new)))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_adds_and_removes_only_its_own_servers() {
        let scratch = tempfile::tempdir().unwrap();
        let place = crate::scratch_place(scratch.path());
        let (settings, theirs) = (
            Settings::new(&place),
            json!({"search": {"command": "mine"}}),
        );
        files::write(
            &program::state_folder(&place).join("openclaw.json"),
            json!({"mcp": {"servers": theirs}}).to_string(),
        )
        .unwrap();
        let (tools, servers) = (Tools::new(&place, &settings), || {
            settings.read().unwrap().get(&["mcp", "servers"]).unwrap()
        });

        tools.set(&["search".into(), "mail".into()]).unwrap();
        assert_eq!(servers()["search-lnk"]["url"], "${LNK_DOOR}/tools/search");
        assert_eq!(tools.users_own().unwrap().len(), 1);
        tools.set(&[]).unwrap();
        assert_eq!(servers(), theirs);
    }
}
