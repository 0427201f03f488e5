//! Pushing and pulling a whole folder. `home` is the user's, where Docker keeps its credentials.

use std::path::Path;

use lnk_agent::ui::Progress;

use crate::client::Client;
use crate::digest::Digest;
use crate::error::RegistryError;
use crate::folder::{self, Folder, LIMITS, Layer};
use crate::manifest::{EMPTY_CONFIG, Manifest};
use crate::reference::Reference;
use crate::sign_in::Access;

/// Returns the reference by digest. The tag moves last, once the registry has everything else.
pub async fn push(
    home: &Path,
    reference: &Reference,
    artifact_type: &str,
    files: &Folder,
) -> Result<Reference, RegistryError> {
    reference.check_tag()?;
    let (layers, blobs): (_, Vec<_>) = folder::pack(files)?.into_iter().unzip();
    let manifest = Manifest::new(artifact_type, layers);
    // Nothing is published that a pull would refuse.
    Layer::all(&manifest)?;

    let mut client = Client::new(home, reference, Access::Push).await?;
    let config = Digest::of(EMPTY_CONFIG);
    client.put_blob(&config, EMPTY_CONFIG.into()).await?;
    for (layer, blob) in manifest.layers.iter().zip(blobs) {
        client.put_blob(&layer.digest, blob).await?;
    }
    let manifest = serde_json::json!(manifest).to_string();
    let digest = Digest::of(manifest.as_bytes());
    client.put_manifest(manifest.into()).await?;
    Ok(reference.pinned(digest))
}

/// An artifact whose manifest has been read.
pub struct Artifact<'a> {
    /// Its reference by digest.
    pub pinned: Reference,
    manifest: Manifest,
    client: Client<'a>,
}

impl<'a> Artifact<'a> {
    pub async fn find(home: &'a Path, reference: &'a Reference) -> Result<Self, RegistryError> {
        let mut client = Client::new(home, reference, Access::Pull).await?;
        let bytes = client.manifest().await?;
        Ok(Self {
            pinned: reference.pinned(Digest::of(&bytes)),
            manifest: Manifest::parse(&bytes)?,
            client,
        })
    }

    pub fn artifact_type(&self) -> Option<&str> {
        self.manifest.artifact_type.as_deref()
    }

    /// Fills `folder`, which must be empty, with plain files. After a failure it may hold some.
    pub async fn pull(
        &mut self,
        folder: &Path,
        progress: &dyn Progress,
    ) -> Result<(), RegistryError> {
        let mut room = LIMITS;
        for layer in Layer::all(&self.manifest)? {
            let blob = self.client.blob(layer.descriptor, progress).await?;
            layer.unpack(&blob.ok_or_else(|| layer.mismatch())?, folder, &mut room)?;
        }
        Ok(())
    }
}
