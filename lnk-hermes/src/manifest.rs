//! The pinned release, and what it needs.

use link_plugin::manifest::{Dialect, Grants, HarnessManifest, Install, ModelNeeds, Packages};

use crate::Error;

pub const NAME: &str = "hermes";
/// Hermes refuses to open a session with less.
pub const MIN_WINDOW: u32 = 64_000;
const REQUIREMENTS: &str = include_str!("../pins/requirements.txt");

pub fn manifest() -> Result<HarnessManifest, Error> {
    let release = REQUIREMENTS
        .lines()
        .find_map(|line| line.strip_prefix("hermes-agent==")?.split(' ').next());
    Ok(HarnessManifest {
        name: NAME.into(),
        title: "Hermes".into(),
        release: release.ok_or(Error::Pins)?.into(),
        install: Install {
            runtime: link_plugin::runtime::python(),
            packages: Some(Packages::Python {
                requirements: REQUIREMENTS.into(),
            }),
        },
        grants: Grants::default(),
        state_folder: Some(".hermes".into()),
        bundled_skills: None,
        disposable: vec![".hermes/logs".into(), ".hermes/cache".into()],
        footprint: crate::stray::footprint(),
        model: ModelNeeds {
            dialects: vec![
                Dialect::OpenaiChat,
                Dialect::AnthropicMessages,
                Dialect::OpenaiResponses,
            ],
            min_window: MIN_WINDOW,
        },
    })
}
