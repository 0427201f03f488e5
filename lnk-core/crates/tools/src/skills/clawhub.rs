//! Fetching a skill from ClawHub, OpenClaw's registry of skills.

use std::env;
use std::path::{Path, PathBuf};

use lnk_agent::text::excerpt;
use lnk_agent::ui::Ui;
use lnk_net::client::{downloader, read_body};
use reqwest::StatusCode;
use serde_json::Value;
use url::Url;

use super::contents::{Contents, LIMITS};
use super::error::SkillError;
use super::git;
use super::source::{Listing, Repository, Source};

const REGISTRY: &str = "https://clawhub.ai";
/// The variable that ClawHub's own client reads.
const REGISTRY_VARIABLE: &str = "CLAWHUB_REGISTRY";

/// Returns the skill and its version. `listing` gains its owner, so that an update cannot come from
/// somebody else who has taken the name.
pub(super) async fn fetch(
    listing: &mut Listing,
    ui: &dyn Ui,
    access: git::Access,
    scratch: &Path,
) -> Result<(Contents, String), SkillError> {
    let hub = ClawHub::new()?;
    let about = hub.json(listing, &[]).await?;
    if let (None, Some(owner)) = (&listing.owner, about["owner"]["handle"].as_str()) {
        // A skill that was renamed answers to its old name only without its owner's.
        let slug = about["skill"]["slug"].as_str().unwrap_or(&listing.slug);
        if let Ok(Source::ClawHub(whole)) = format!("clawhub:@{owner}/{slug}").parse() {
            *listing = whole;
        }
    }
    if about["moderation"]["isMalwareBlocked"] == true {
        return Err(SkillError::Blocked(listing.to_string()));
    } else if about["moderation"]["isSuspicious"] == true {
        let question = format!("ClawHub has flagged {listing} as suspicious. Take it anyway?");
        ui.confirm(&question).await?;
    }

    if let Some(version) = about["latestVersion"]["version"].as_str() {
        return Ok((hub.download(listing, version).await?, version.into()));
    }
    // ClawHub lists some skills without hosting them.
    let resolved = hub.json(listing, &["install"]).await?;
    if let Some(version) = resolved["archive"]["version"].as_str() {
        return Ok((hub.download(listing, version).await?, version.into()));
    }
    let repository = on_github(&resolved["github"]);
    let repository = repository.ok_or_else(|| SkillError::Withheld(message_in(&resolved)))?;
    let (contents, _, commit) = git::fetch(&repository, access, scratch).await?;
    Ok((contents, commit))
}

fn on_github(place: &Value) -> Option<Repository> {
    let [repo, commit, path] = ["repo", "commit", "path"].map(|key| place[key].as_str());
    Repository::parse(&format!(
        "https://github.com/{}/tree/{}/{}",
        repo?, commit?, path?
    ))
}

struct ClawHub {
    client: reqwest::Client,
    registry: Url,
}

impl ClawHub {
    fn new() -> Result<Self, SkillError> {
        let chosen = env::var(REGISTRY_VARIABLE).ok().filter(|it| !it.is_empty());
        Ok(Self {
            client: downloader().map_err(unreachable)?,
            registry: Url::parse(chosen.as_deref().unwrap_or(REGISTRY)).map_err(unreachable)?,
        })
    }

    async fn download(&self, listing: &Listing, version: &str) -> Result<Contents, SkillError> {
        let about = self.json(listing, &["versions", version]).await?;
        let query = [("slug", &*listing.slug), ("version", version)];
        let contents = Contents::of_zip(&self.get(listing, &["download"], &query).await?)?;
        for file in about["version"]["files"].as_array().into_iter().flatten() {
            let path = PathBuf::from(file["path"].as_str().unwrap_or_default());
            if let (Some(bytes), Some(listed)) = (contents.bytes_of(&path), file["sha256"].as_str())
                && !link_plugin::digest(bytes).eq_ignore_ascii_case(listed)
            {
                return Err(SkillError::WrongHash(path));
            }
        }
        Ok(contents)
    }

    /// Asks about the skill, or about what lies `beneath` its address.
    async fn json(&self, listing: &Listing, beneath: &[&str]) -> Result<Value, SkillError> {
        let path = [&["skills", &listing.slug][..], beneath].concat();
        serde_json::from_slice(&self.get(listing, &path, &[]).await?).map_err(unreachable)
    }

    async fn get(
        &self,
        listing: &Listing,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Vec<u8>, SkillError> {
        let mut url = self.registry.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        let owner = listing.owner.as_deref().map(|it| ("ownerHandle", it));
        for (name, value) in query.iter().copied().chain(owner) {
            url.query_pairs_mut().append_pair(name, value);
        }
        let response = self.client.get(url).send().await;
        let response = response.map_err(|error| unreachable(error.without_url()))?;
        if response.content_length() > Some(LIMITS.bytes) {
            return Err(SkillError::TooLarge);
        }
        let status = response.status();
        let body = read_body(response, LIMITS.bytes as usize).await;
        let body = body.map_err(SkillError::Unreachable)?;
        if status.is_success() {
            Ok(body.into())
        } else {
            Err(refusal(listing, status, &body))
        }
    }
}

fn refusal(listing: &Listing, status: StatusCode, body: &[u8]) -> SkillError {
    let text = || Value::from(String::from_utf8_lossy(body));
    let body = serde_json::from_slice(body).unwrap_or_else(|_| text());
    if body["code"] == "AMBIGUOUS_SKILL_SLUG" {
        let matches = body["matches"].as_array().into_iter().flatten();
        let owners = matches.filter_map(|it| it["ownerHandle"].as_str());
        let sources = Vec::from_iter(owners.map(|it| format!("clawhub:@{it}/{}", listing.slug)));
        SkillError::Ambiguous(excerpt(&sources.join(", "), 400))
    } else if status == StatusCode::NOT_FOUND {
        SkillError::NotOnClawHub(listing.to_string())
    } else if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        SkillError::Unreachable(format!("it answered {status}").into())
    } else {
        SkillError::Withheld(message_in(&body))
    }
}

fn message_in(answer: &Value) -> String {
    let message = answer["message"].as_str().or(answer.as_str());
    excerpt(message.unwrap_or("it names no version"), 300)
}

fn unreachable(error: impl std::error::Error + Send + Sync + 'static) -> SkillError {
    SkillError::Unreachable(error.into())
}
