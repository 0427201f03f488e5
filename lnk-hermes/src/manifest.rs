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
    let runtime = serde_json::from_str(include_str!("../pins/runtime.json")).ok();
    let (release, runtime) = release.zip(runtime).ok_or(Error::Pins)?;
    Ok(HarnessManifest {
        name: NAME.into(),
        title: "Hermes".into(),
        release: release.into(),
        install: Install {
            runtime,
            packages: Some(Packages::Python {
                requirements: REQUIREMENTS.into(),
            }),
        },
        grants: Grants::default(),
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
