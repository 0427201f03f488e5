//! The name of an artifact: `REGISTRY/NAME[:TAG][@DIGEST]`.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use lnk_agent::text::excerpt;
use regex::Regex;
use url::Url;

use crate::digest::Digest;
use crate::error::RegistryError;

pub(crate) const DOCKER_HUB: &str = "docker.io";
const DOCKER_HUB_API: &str = "registry-1.docker.io";
const DEFAULT_TAG: &str = "latest";
const MAX_NAME_BYTES: usize = 255;

static HOST: LazyLock<Regex> =
    LazyLock::new(|| whole(r"([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(:[0-9]+)?"));
/// This and [`TAG`] are the OCI distribution specification's.
static NAME_PART: LazyLock<Regex> = LazyLock::new(|| whole(r"[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*"));
static TAG: LazyLock<Regex> = LazyLock::new(|| whole(r"[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}"));

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    /// With its port, as Docker saves it.
    pub(crate) registry: String,
    /// The repository's part of the registry's API, over HTTPS, with a closing slash.
    pub(crate) url: Url,
    pub(crate) name: String,
    pub(crate) version: Version,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Version {
    Tag(String),
    Digest(Digest),
}

impl Reference {
    /// What may come before a reference, to tell it from a file's name.
    pub const SCHEME: &str = "oci://";

    /// Fails unless it names a tag, which is all that a push can set.
    pub fn check_tag(&self) -> Result<(), RegistryError> {
        match self.version {
            Version::Tag(_) => Ok(()),
            Version::Digest(_) => Err(RegistryError::BadReference {
                text: self.to_string(),
                reason: "a push takes a tag, not a digest",
            }),
        }
    }

    /// The last part of the name.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn pinned(&self, digest: Digest) -> Self {
        Self {
            version: Version::Digest(digest),
            ..self.clone()
        }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        const NO_REGISTRY: &str = "it does not begin with a registry's host";
        let text = text.strip_prefix(Self::SCHEME).unwrap_or(text);
        if text.contains("://") {
            return Err("it is a URL; leave out its http:// or https://");
        }
        let (host, rest) = text.split_once('/').ok_or(NO_REGISTRY)?;
        let host = host.to_ascii_lowercase();
        // Docker takes any other word for a name on Docker Hub, where a slip would publish.
        if !HOST.is_match(&host) || !(host.contains(['.', ':']) || host == "localhost") {
            return Err(NO_REGISTRY);
        }
        let (rest, digest) = split(rest, '@');
        let (name, tag) = split(rest, ':');
        if name.len() > MAX_NAME_BYTES || !name.split('/').all(|part| NAME_PART.is_match(part)) {
            return Err("a name has lowercase letters and digits, with `/._-` only between them");
        }
        let tag = tag.unwrap_or(DEFAULT_TAG);
        if !TAG.is_match(tag) {
            return Err("a tag has up to 128 letters, digits and `._-`, and no `.` or `-` first");
        }
        let version = match digest {
            Some(digest) => Version::Digest(digest.to_owned().try_into()?),
            None => Version::Tag(tag.into()),
        };
        let (registry, api, name) = match canonical(&host) {
            DOCKER_HUB if name.contains('/') => (DOCKER_HUB, DOCKER_HUB_API, name.into()),
            DOCKER_HUB => (DOCKER_HUB, DOCKER_HUB_API, format!("library/{name}")),
            host => (host, host, name.into()),
        };
        Ok(Self {
            registry: registry.into(),
            url: Url::parse(&format!("https://{api}/v2/{name}/")).or(Err(NO_REGISTRY))?,
            name,
            version,
        })
    }
}

/// Docker Hub has three names.
pub(crate) fn canonical(registry: &str) -> &str {
    match registry {
        "index.docker.io" | DOCKER_HUB_API => DOCKER_HUB,
        other => other,
    }
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    let parts = text.split_once(separator);
    parts.map_or((text, None), |(before, after)| (before, Some(after)))
}

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^({pattern})$")).expect("the pattern is valid")
}

impl FromStr for Reference {
    type Err = RegistryError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).map_err(|reason| RegistryError::BadReference {
            text: excerpt(text, 400),
            reason,
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = match self.version {
            Version::Tag(_) => ':',
            Version::Digest(_) => '@',
        };
        let (registry, name, version) = (&self.registry, &self.name, &self.version);
        write!(f, "{registry}/{name}{separator}{version}")
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => tag.fmt(f),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_completed_as_docker_completes_it() {
        let digest = Digest::of(b"");
        for (text, shown, url) in [
            (
                "oci://Registry.EXAMPLE.com/a/b",
                "registry.example.com/a/b:latest",
                "registry.example.com/v2/a/b",
            ),
            ("[::1]:5000/a:V1", "[::1]:5000/a:V1", "[::1]:5000/v2/a"),
            (
                "index.docker.io/a",
                "docker.io/library/a:latest",
                "registry-1.docker.io/v2/library/a",
            ),
            (
                &format!("localhost/a:v1@{digest}"),
                &format!("localhost/a@{digest}"),
                "localhost/v2/a",
            ),
        ] {
            let reference = Reference::parse(text).unwrap();
            assert_eq!(reference.to_string(), shown);
            assert_eq!(reference.url.as_str(), format!("https://{url}/"));
        }
    }

    #[test]
    fn no_registry_is_guessed_and_no_name_changes_the_address() {
        for text in [
            "helper",
            "acme/helper",
            "https://a.example/b",
            "me@a.example/b",
            "a.example:99999/b",
            "a.example/../b",
            "a.example/b?c",
            "a.example/B",
            "a.example/b:",
            "a.example/b:..",
            "a.example/b@sha256:00",
        ] {
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(lnk_agent::fuzz::config())]

        #[test]
        fn a_reference_means_what_it_shows(
            text in r"(oci://)?(a\.b|localhost|docker\.io|\[::1\]|1\.2|é)(:[0-9]{0,6})?/(a|a|a|0|/a|\.|-|_|:|%2e|\?|#|\\|\n|@sha256:0{64}){0,6}",
        ) {
            if let Ok(reference) = Reference::parse(&text) {
                prop_assert_eq!(Reference::parse(&reference.to_string()), Ok(reference.clone()));
                let url = reference.url.join(&format!("manifests/{}", reference.version))?;
                prop_assert_eq!(url.path(), format!("/v2/{}/manifests/{}", reference.name, reference.version));
            }
        }
    }
}
