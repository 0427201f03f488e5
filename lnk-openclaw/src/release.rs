//! What the plugin looks up in an installed release.

use std::path::{Path, PathBuf};

use link_plugin::files;
use serde_json::Value;

pub fn package(release: &Path) -> PathBuf {
    release.join("app/node_modules/openclaw")
}

/// The module that `openclaw acp` runs. Loading it directly saves the seconds that the
/// command line spends checking databases that the gateway has just checked.
pub fn acp_server(release: &Path) -> Option<PathBuf> {
    let dist = package(release).join("dist");
    let is_command = |name: &str| name.starts_with("acp-cli-") && name.ends_with(".mjs");
    let command = (dist.read_dir().ok()?.flatten())
        .find(|entry| entry.file_name().to_str().is_some_and(is_command))?;
    let source = files::read_text(&command.path()).ok()??;
    let (_, imported) = source.split_once(r#"{ serveAcpGateway } = await import("./"#)?;
    Some(dist.join(imported.split_once('"')?.0))
}

/// Whether the model is in the catalog that the release ships for its provider.
pub fn knows_model(release: &Path, provider: &str, id: &str) -> bool {
    let manifest = format!("dist/extensions/{provider}/openclaw.plugin.json");
    let manifest: Value = files::read_json(&package(release).join(manifest)).unwrap_or_default();
    let models = manifest["modelCatalog"]["providers"][provider]["models"].as_array();
    models.is_some_and(|models| models.iter().any(|model| model["id"] == id))
}
