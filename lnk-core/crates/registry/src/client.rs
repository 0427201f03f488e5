//! The requests of the OCI distribution specification, for one repository.

use std::path::Path;

use bytes::Bytes;
use lnk_agent::ui::Progress;
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use url::Url;

use crate::digest::Digest;
use crate::error::RegistryError;
use crate::manifest::{self, Descriptor};
use crate::reference::{Reference, Version};
use crate::sign_in::{Access, SignIn};
use crate::transport::{self, Transport, header, successful};

/// The size up to which the specification has every registry accept a manifest.
const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const MAX_REDIRECTS: usize = 5;
/// An image's types too, or the registry would say that an image does not exist.
const MANIFEST_TYPES: [&str; 4] = [
    manifest::MEDIA_TYPE,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

pub struct Client<'a> {
    reference: &'a Reference,
    transport: Transport,
    sign_in: SignIn<'a>,
}

impl<'a> Client<'a> {
    /// `home` is the user's, where Docker keeps its credentials.
    pub async fn new(
        home: &'a Path,
        reference: &'a Reference,
        access: Access,
    ) -> Result<Self, RegistryError> {
        Ok(Self {
            reference,
            transport: Transport::to(&reference.url).await?,
            sign_in: SignIn::new(home, reference, access),
        })
    }

    /// The manifest, checked against the reference's digest, or for a tag against the registry's.
    pub async fn manifest(&mut self) -> Result<Vec<u8>, RegistryError> {
        let accept = |request: RequestBuilder| request.header(ACCEPT, MANIFEST_TYPES.join(", "));
        let response = self.send(Method::GET, self.manifest_url()?, accept).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Err(RegistryError::NotFound(self.reference.to_string()));
        }
        let expected = match &self.reference.version {
            Version::Digest(digest) => Some(digest.clone()),
            Version::Tag(_) => header(&response, "docker-content-digest")
                .and_then(|text| text.to_owned().try_into().ok()),
        };
        let manifest = read(response, MAX_MANIFEST_BYTES, |_| {}).await?;
        let manifest =
            manifest.ok_or_else(|| RegistryError::BadManifest("it is over 4 MiB".into()))?;
        if expected.is_some_and(|expected| expected != Digest::of(&manifest)) {
            return Err(RegistryError::Mismatch("the manifest".into()));
        }
        Ok(manifest)
    }

    /// `None` if it is longer than its descriptor says. The caller checks the digest.
    pub async fn blob(
        &mut self,
        descriptor: &Descriptor,
        progress: &dyn Progress,
    ) -> Result<Option<Vec<u8>>, RegistryError> {
        let url = self.url(&format!("blobs/{}", descriptor.digest))?;
        let response = self.send(Method::GET, url, |request| request).await?;
        read(response, descriptor.size, |count| progress.received(count)).await
    }

    /// Sends nothing if the repository has it already.
    pub async fn put_blob(&mut self, digest: &Digest, blob: Bytes) -> Result<(), RegistryError> {
        let url = self.url(&format!("blobs/{digest}"))?;
        let known = self.send(Method::HEAD, url, |request| request).await?;
        if known.status().is_success() {
            return Ok(());
        }
        let url = self.url("blobs/uploads/")?;
        let empty = |request: RequestBuilder| request.header(CONTENT_LENGTH, 0);
        let upload = successful(self.send(Method::POST, url, empty).await?).await?;
        let mut url = location(&upload)?;
        url.query_pairs_mut()
            .append_pair("digest", &digest.to_string());
        self.put(url, "application/octet-stream", blob).await
    }

    pub async fn put_manifest(&mut self, bytes: Bytes) -> Result<(), RegistryError> {
        self.put(self.manifest_url()?, manifest::MEDIA_TYPE, bytes)
            .await
    }

    async fn put(&mut self, url: Url, media_type: &str, body: Bytes) -> Result<(), RegistryError> {
        let fill = |it: RequestBuilder| it.header(CONTENT_TYPE, media_type).body(body.clone());
        successful(self.send(Method::PUT, url, fill).await?).await?;
        Ok(())
    }

    /// Signs in if the registry asks, and follows its redirects. No other server gets the
    /// credentials, or can ask for them.
    async fn send(
        &mut self,
        method: Method,
        mut url: Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, RegistryError> {
        let (mut redirects, mut has_answered) = (0, false);
        loop {
            let is_registry = url.origin() == self.transport.base.origin();
            let mut request = fill(self.transport.request(method.clone(), &url)?);
            if is_registry {
                request = self.sign_in.authorize(request);
            }
            let response = transport::send(request).await?;
            if response.status().is_redirection() {
                redirects += 1;
                if redirects > MAX_REDIRECTS {
                    return Err(RegistryError::BadAnswer("redirects too many times"));
                }
                url = location(&response)?;
            } else if !is_registry || !transport::is_denial(&response) {
                return Ok(response);
            } else if has_answered || response.status() == StatusCode::FORBIDDEN {
                return Err(self.sign_in.denial());
            } else {
                let challenge = header(&response, WWW_AUTHENTICATE).unwrap_or_default();
                self.sign_in.answer(challenge, &mut self.transport).await?;
                has_answered = true;
            }
        }
    }

    fn manifest_url(&self) -> Result<Url, RegistryError> {
        self.url(&format!("manifests/{}", self.reference.version))
    }

    fn url(&self, path: &str) -> Result<Url, RegistryError> {
        transport::join(&self.transport.base, path)
    }
}

fn location(response: &Response) -> Result<Url, RegistryError> {
    let location = header(response, LOCATION).ok_or(RegistryError::BadAnswer("has no Location"))?;
    transport::join(response.url(), location)
}

/// The body, or `None` as soon as it is longer than `limit`.
async fn read(
    response: Response,
    limit: u64,
    received: impl Fn(u64),
) -> Result<Option<Vec<u8>>, RegistryError> {
    let (mut response, mut body) = (successful(response).await?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(transport::unreachable)? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Ok(None);
        }
        received(chunk.len() as u64);
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
