//! The providers on this machine: the built-in ones, and those in the user's `providers.toml`.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use link_plugin::files;
use serde::{Deserialize, Serialize};

use super::name::Provider;
use super::profile::{ApiName, OwnPrice, Profile};
use crate::Layout;

/// In place of a model's id, for a price that holds for all of a provider's models.
pub const ANY_MODEL: &str = "*";

static BUILT_IN: LazyLock<Vec<Arc<Profile>>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Table {
        provider: Vec<Profile>,
    }
    let table: Table = toml::from_str(include_str!("providers.toml")).expect("the table is valid");
    table.provider.into_iter().map(Arc::new).collect()
});

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ProviderError {
    #[error("Link has no provider named {0}")]
    #[diagnostic(
        code(not_found),
        help(
            "`lnk provider list` shows the providers, and `lnk provider add {0} --url URL` adds this one. For a local model, write local/{0}/ID"
        )
    )]
    Unknown(Provider),
    #[error("{}: {reason}", path.display())]
    #[diagnostic(code(invalid), help("correct that file in an editor"))]
    Mistake { path: PathBuf, reason: String },
    #[error("cannot read or save the list of providers")]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// What the user has said of one provider. Without `url`, it only gives prices to a built-in one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Addition {
    pub url: Option<String>,
    pub api: Option<ApiName>,
    pub key_env: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub prices: BTreeMap<String, OwnPrice>,
}

#[derive(Debug, Clone, Default)]
pub struct Providers {
    pub added: BTreeMap<Provider, Addition>,
}

impl Providers {
    pub fn built_in() -> &'static [Arc<Profile>] {
        &BUILT_IN
    }

    pub fn load(layout: &Layout) -> Result<Self, ProviderError> {
        let path = path(layout);
        let text = files::read_text(&path)?.unwrap_or_default();
        let mistake = |reason| ProviderError::Mistake {
            path: path.clone(),
            reason,
        };
        let added = toml::from_str(&text).map_err(|error| mistake(error.message().into()))?;
        let mut providers = Self { added };
        for (name, addition) in &mut providers.added {
            if let Some(url) = &mut addition.url {
                let read = addition.api.unwrap_or_default().read_url(url, "/v1");
                let reason = || format!("the url of {name} is not an http or https address");
                *url = read.ok_or_else(|| mistake(reason()))?;
            }
        }
        Ok(providers)
    }

    /// Sets or removes what the user has said of one provider.
    pub fn save(
        layout: &Layout,
        name: &Provider,
        addition: Option<Addition>,
    ) -> Result<(), ProviderError> {
        // The file is replaced on each write, so writers take turns at its folder.
        fs_err::create_dir_all(&layout.root)?;
        let turn = std::fs::File::open(&layout.root)?;
        turn.lock()?;
        let Self { mut added } = Self::load(layout)?;
        match addition {
            Some(addition) => added.insert(name.clone(), addition),
            None => added.remove(name),
        };
        let text = toml::to_string(&added).map_err(io::Error::other)?;
        files::write(&path(layout), text)?;
        Ok(())
    }

    /// A provider that the user added stays theirs if a later Link has a built-in one of its name.
    pub fn get(&self, name: &Provider) -> Result<Arc<Profile>, ProviderError> {
        let built_in = || {
            let found = BUILT_IN.iter().find(|it| it.name == *name).cloned();
            found.ok_or_else(|| ProviderError::Unknown(name.clone()))
        };
        let Some(addition) = self.added.get(name).cloned() else {
            return built_in();
        };
        let api = addition.api.unwrap_or_default();
        let mut profile = match addition.url {
            Some(url) => Profile::added(name.clone(), url, api, addition.key_env),
            None => Arc::unwrap_or_clone(built_in()?),
        };
        profile.prices = addition.prices;
        Ok(Arc::new(profile))
    }

    /// The built-in ones first.
    pub fn all(&self) -> Vec<Arc<Profile>> {
        let built_in = Vec::from_iter(BUILT_IN.iter().map(|it| &it.name));
        let added = self.added.keys().filter(|name| !built_in.contains(name));
        let names = built_in.iter().copied().chain(added);
        names.filter_map(|name| self.get(name).ok()).collect()
    }
}

fn path(layout: &Layout) -> PathBuf {
    layout.root.join("providers.toml")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_with_or_without_its_path() {
        let read = |name: &str, url| {
            let profile = Providers::default().get(&name.parse().unwrap()).unwrap();
            profile.read_url(url)
        };
        for (name, given, api) in [
            ("anthropic", "http://h:1", "http://h:1/v1"),
            ("anthropic", "http://h:1/v1/", "http://h:1/v1"),
            ("anthropic", "https://h/anthropic", "https://h/anthropic/v1"),
            ("openai", "http://h:1/", "http://h:1/v1"),
            ("openai", "https://h/compat", "https://h/compat"),
            ("openrouter", "http://h:1", "http://h:1/api/v1"),
            ("azure", "https://h/", "https://h/openai/v1"),
            ("bedrock", "https://h/v1", "https://h"),
        ] {
            assert_eq!(read(name, given).as_deref(), Some(api));
        }
        assert_eq!(read("openai", "localhost:1"), None);
    }
}
