//! Where a skill comes from.

use std::fmt;
use std::path::{self, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

use lnk_agent::text::excerpt;
use regex::Regex;
use serde::{Deserialize, Serialize};
use url::Url;

use super::error::SkillError;

const MAX_LEN: usize = 300;
static CLAWHUB: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:@?(?<owner>\w[\w.-]*)/)?(?<slug>\w[\w.-]*)$"));
/// With a scheme, or as `user@host:path`.
static GIT_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\w+://|\w[\w.-]*@\w[\w.-]*:)"));
/// Nothing that could be markup in a chat, or an option to git.
static GIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?<url>((https?|ssh|git|file)://|\w[\w.-]*@)[\w./:@%~+-]+)(#(?<path>[\w./+-]+))?$")
});
/// The address of a folder or a `SKILL.md`, as a browser shows it on GitHub or GitLab.
static WEB_PAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?<url>https://[^/]+/[^/]+/.+?)(/-)?/(tree|blob)/(?<revision>\w[^/]*)(/(?<path>.*))?$",
    )
});

fn pattern(ascii: &str) -> Regex {
    Regex::new(&ascii.replace(r"\w", "[0-9A-Za-z_]")).expect("the pattern is valid")
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Source {
    Folder(PathBuf),
    Git(Repository),
    ClawHub(Listing),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    /// As the user wrote it.
    written: String,
    pub(super) url: String,
    pub(super) revision: String,
    /// The skill's folder in the repository; empty if it is to be looked for.
    pub(super) path: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listing {
    pub(super) owner: Option<String>,
    pub(super) slug: String,
}

impl Source {
    /// Whether it is on the web, rather than reached with the owner's files or SSH keys.
    pub fn is_on_web(&self) -> bool {
        match self {
            Self::Folder(_) => false,
            Self::Git(repository) => repository.url.starts_with("https://"),
            Self::ClawHub(_) => true,
        }
    }
}

impl FromStr for Source {
    type Err = SkillError;

    fn from_str(text: &str) -> Result<Self, SkillError> {
        let bad = || SkillError::BadSource(excerpt(text, MAX_LEN));
        let short = Some(text).filter(|text| text.len() <= MAX_LEN);
        if text.starts_with("clawhub:") {
            let parts = short.and_then(|text| CLAWHUB.captures(text.strip_prefix("clawhub:")?));
            let parts = parts.ok_or_else(bad)?;
            Ok(Self::ClawHub(Listing {
                owner: parts.name("owner").map(|it| it.as_str().to_lowercase()),
                slug: parts["slug"].to_lowercase(),
            }))
        } else if GIT_START.is_match(text) {
            if Url::parse(text).is_ok_and(|url| has_credential(&url)) {
                return Err(SkillError::CredentialInUrl);
            }
            short
                .and_then(Repository::parse)
                .map(Self::Git)
                .ok_or_else(bad)
        } else {
            path::absolute(text).map(Self::Folder).map_err(|_| bad())
        }
    }
}

/// Over HTTP, a user's name alone is how a token is often given.
fn has_credential(url: &Url) -> bool {
    url.password().is_some() || (url.scheme().starts_with("http") && !url.username().is_empty())
}

impl Repository {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let parts = GIT.captures(text)?;
        let parts = WEB_PAGE.captures(text).unwrap_or(parts);
        let part = |name| parts.name(name).map(|found| found.as_str());
        let path = part("path").unwrap_or_default();
        Some(Self {
            written: text.into(),
            url: part("url")?.into(),
            revision: part("revision").unwrap_or("HEAD").into(),
            path: path.trim_end_matches("SKILL.md").trim_matches('/').into(),
        })
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.owner.iter().try_for_each(|it| write!(f, "@{it}/"))?;
        f.write_str(&self.slug)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Git(repository) => f.write_str(&repository.written),
            Self::ClawHub(listing) => write!(f, "clawhub:{listing}"),
        }
    }
}

impl TryFrom<String> for Source {
    type Error = SkillError;

    fn try_from(text: String) -> Result<Self, SkillError> {
        text.parse()
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_found_in_each_way_of_writing_it() {
        for (text, parts) in [
            (
                "git@a.test:o/r.git#s/one",
                ["git@a.test:o/r.git", "HEAD", "s/one"],
            ),
            (
                "https://a.test/o/r/tree/v2/s/",
                ["https://a.test/o/r", "v2", "s"],
            ),
            (
                "https://a.test/g/o/r/-/blob/main/SKILL.md",
                ["https://a.test/g/o/r", "main", ""],
            ),
            (
                "https://a.test/o/tree",
                ["https://a.test/o/tree", "HEAD", ""],
            ),
        ] {
            let found = Repository::parse(text).unwrap();
            assert_eq!([found.url, found.revision, found.path], parts);
        }
    }

    #[test]
    fn markup_another_transport_or_a_credential_is_refused() {
        for text in [
            "https://a.test/`b`",
            "other://a.test/b",
            "https://token@a.test/b",
            "clawhub:../a",
            "clawhub:",
            "",
        ] {
            assert!(text.parse::<Source>().is_err(), "{text}");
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
        fn a_source_reads_back_the_same_and_gives_git_no_option(
            text in r"(https://a/b/c|https://|ssh://|git@a:|clawhub:)(a|B|-|/|/tree/|/-/blob/|\.\.|#|@|:|%| |\n|猫|SKILL\.md){0,8}",
        ) {
            if let Ok(source) = text.parse::<Source>() {
                prop_assert_eq!(&String::from(source.clone()).parse::<Source>()?, &source);
                if let Source::Git(Repository { url, revision, .. }) = source {
                    prop_assert!(!url.starts_with('-') && !revision.starts_with('-'));
                    prop_assert!(!(url + &revision).contains(char::is_whitespace));
                }
            }
        }
    }
}
