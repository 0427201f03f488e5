//! An OCI image manifest: the list of an artifact's blobs.

use std::collections::BTreeMap;

use lnk_agent::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::RegistryError;

pub const MEDIA_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
/// The configuration of an artifact that needs none.
pub const EMPTY_CONFIG: &[u8] = b"{}";
const EMPTY_CONFIG_TYPE: &str = "application/vnd.oci.empty.v1+json";

/// No field is required: an index has no layers, and old tools leave out the types.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    schema_version: u64,
    media_type: Option<String>,
    pub artifact_type: Option<String>,
    #[serde(skip_deserializing)]
    config: Option<Descriptor>,
    pub layers: Vec<Descriptor>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    media_type: String,
    pub digest: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Manifest {
    /// It has no time in it, so the same files always have the same digest.
    pub fn new(artifact_type: &str, layers: Vec<Descriptor>) -> Self {
        Self {
            schema_version: 2,
            media_type: Some(MEDIA_TYPE.into()),
            artifact_type: Some(artifact_type.into()),
            config: Some(Descriptor::of(EMPTY_CONFIG_TYPE, EMPTY_CONFIG)),
            layers,
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, RegistryError> {
        serde_json::from_slice(bytes)
            .map_err(|error| RegistryError::BadManifest(excerpt(&error.to_string(), 200)))
    }
}

impl Descriptor {
    pub fn of(media_type: &str, blob: &[u8]) -> Self {
        Self {
            media_type: media_type.into(),
            digest: Digest::of(blob),
            size: blob.len() as u64,
            annotations: BTreeMap::new(),
        }
    }

    pub fn with(mut self, annotation: &str, value: &str) -> Self {
        self.annotations.insert(annotation.into(), value.into());
        self
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }
}
