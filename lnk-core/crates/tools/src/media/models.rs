//! The pinned speech models, and where they come from.

use std::collections::BTreeMap;

use lnk_install::PinnedFiles;
use serde::Deserialize;
use url::Url;

use super::MediaError;

const HUB: &str = "https://huggingface.co";

#[derive(Deserialize)]
pub struct Model {
    #[serde(skip)]
    name: String,
    path: String,
    files: BTreeMap<String, String>,
}

impl Model {
    pub fn named(name: &str) -> Result<Self, MediaError> {
        let all = toml::from_str::<BTreeMap<String, Self>>(include_str!("../../pins/models.toml"));
        let model = all.ok().and_then(|mut all| all.remove(name));
        let model = model.ok_or_else(|| MediaError::NoModel(name.into()))?;
        let name = name.into();
        Ok(Self { name, ..model })
    }

    /// `HF_ENDPOINT` names a mirror, as it does for the hub's own clients.
    pub fn pinned(&self) -> Result<PinnedFiles<'_>, MediaError> {
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| HUB.into());
        let base = Url::parse(&format!("{}/{}", hub.trim_end_matches('/'), self.path));
        Ok(PinnedFiles {
            name: &self.name,
            base: base.map_err(|_| MediaError::NoModel(self.name.clone()))?,
            files: &self.files,
        })
    }
}
