//! A stand-in for ClawHub. `the_makers_client_…` holds it to what ClawHub's own client accepts.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

use crate::support::{World, serve};

#[derive(Default)]
pub struct Entry {
    pub owner: &'static str,
    pub slug: &'static str,
    /// `None` for a skill that lies on GitHub.
    pub version: Option<&'static str>,
    pub github: Value,
    pub files: Vec<(&'static str, String)>,
    /// What is served, if not an archive of `files`.
    pub archive: Option<Vec<u8>>,
    pub is_suspicious: bool,
    pub is_blocked: bool,
}

#[derive(Default)]
pub struct State {
    pub entries: Vec<Entry>,
    /// The path and query of each request.
    pub requests: Vec<String>,
}

pub struct Hub(Arc<Mutex<State>>);

impl Hub {
    pub fn for_world(world: &mut World) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let answer = async move |uri: Uri| shared.lock().unwrap().answer(&uri);
        let url = serve(axum::Router::new().fallback(answer));
        world.env.push(("CLAWHUB_REGISTRY".into(), url.into()));
        Self(state)
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn publish(&self, entry: Entry) {
        let entries = &mut self.lock().entries;
        entries.retain(|it| (it.owner, it.slug) != (entry.owner, entry.slug));
        entries.push(entry);
    }
}

impl Entry {
    pub fn new(slug: &'static str, files: Vec<(&'static str, String)>) -> Self {
        Self {
            owner: "maker",
            slug,
            version: Some("1.0.0"),
            files,
            ..Self::default()
        }
    }
}

impl State {
    fn answer(&mut self, uri: &Uri) -> Response {
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let query = BTreeMap::from_iter(query.into_owned());
        self.requests.push(format!("{} {query:?}", uri.path()));
        let asked = |name| query.get(name).map(String::as_str);
        let path = Vec::from_iter(uri.path().split('/').skip(1));
        let (slug, rest) = match &path[..] {
            ["api", "v1", "skills", slug, rest @ ..] => (*slug, rest),
            ["api", "v1", rest @ ..] if rest == ["download"] => (asked("slug").unwrap(), rest),
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        let is_meant = |it: &&Entry| {
            it.slug == slug && asked("ownerHandle").is_none_or(|owner| owner == it.owner)
        };
        let entry = match Vec::from_iter(self.entries.iter().filter(is_meant))[..] {
            [] => return (StatusCode::NOT_FOUND, "Skill not found").into_response(),
            [entry] => entry,
            ref several => {
                let one = |it: &&Entry| json!({"ownerHandle": it.owner, "slug": slug, "ref": format!("@{}/{slug}", it.owner)});
                let matches = Vec::from_iter(several.iter().map(one));
                let body = json!({"code": "AMBIGUOUS_SKILL_SLUG", "message": "Ambiguous.", "matches": matches});
                return (StatusCode::CONFLICT, Json(body)).into_response();
            }
        };
        let version = |version: &str| json!({"version": version, "createdAt": 1, "changelog": ""});
        let body = match rest {
            [] => json!({
                "skill": {"slug": slug, "displayName": slug, "tags": {}, "stats": {}, "createdAt": 1, "updatedAt": 1},
                "latestVersion": entry.version.map(version),
                "owner": {"handle": entry.owner},
                "moderation": {"isSuspicious": entry.is_suspicious, "isMalwareBlocked": entry.is_blocked},
            }),
            ["versions", wanted] if entry.version == Some(*wanted) => {
                let file = |(path, text): &(&str, String)| json!({"path": path, "size": text.len(), "sha256": hex::encode(Sha256::digest(text))});
                let mut version = version(wanted);
                version["files"] = entry.files.iter().map(file).collect();
                json!({"version": version, "skill": {"slug": slug, "displayName": slug}})
            }
            ["install"] => {
                json!({"ok": true, "slug": slug, "installKind": "github", "github": entry.github})
            }
            ["download"] if asked("version") == entry.version => {
                let archive = entry.archive.clone();
                return archive
                    .unwrap_or_else(|| zip_of(&entry.files, None))
                    .into_response();
            }
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        Json(body).into_response()
    }
}

/// `link` is a symbolic link's name and target.
pub fn zip_of(files: &[(&str, String)], link: Option<(&str, &str)>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_level(Some(1));
    for (path, text) in files {
        zip.start_file(path, options).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    if let Some((name, target)) = link {
        zip.add_symlink(name, target, options).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
