//! A Store in a scratch folder, and a loopback server with a runtime for it.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use link_plugin::manifest::{HarnessManifest, Runtime};
use lnk_agent::ui::Unattended;
use serde_json::json;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::pins::platform;
use crate::{InstallError, Installer, Store};

pub struct TestStore {
    pub store: Store,
    pub dir: TempDir,
}

impl TestStore {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path().join("Zoë's Store"));
        TestStore { store, dir }
    }

    pub fn installer(&self) -> Installer<'_> {
        Installer {
            store: &self.store,
            ui: &Unattended,
            client: || reqwest::Client::builder().no_proxy().build(),
        }
    }

    pub async fn install(&self, harness: &HarnessManifest) -> Result<PathBuf, InstallError> {
        self.installer()
            .install(harness, async |_| Ok::<_, Infallible>(()))
            .await
    }

    /// Everything in the Store but its lock files.
    pub fn contents(&self) -> Vec<PathBuf> {
        fs_err::read_dir(&self.store.root)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension() != Some("lock".as_ref()))
            .collect()
    }
}

pub fn bare_harness() -> HarnessManifest {
    serde_json::from_value(json!({
        "name": "fake",
        "title": "Fake",
        "release": "1.0",
        "install": {},
        "model": {"dialects": [], "minWindow": 0},
    }))
    .unwrap()
}

pub fn harness_with(runtime: Runtime) -> HarnessManifest {
    let mut harness = bare_harness();
    harness.install.runtime.insert(platform(), runtime);
    harness
}

pub enum Entry<'a> {
    File(&'a str, &'a str),
    Symlink(&'a str, &'a str),
    HardLink(&'a str, &'a str),
}

pub fn tar_gz(entries: &[Entry]) -> Bytes {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for entry in entries {
        let (kind, path, target, contents) = match *entry {
            Entry::File(path, contents) => (EntryType::Regular, path, "", contents),
            Entry::Symlink(path, target) => (EntryType::Symlink, path, target, ""),
            Entry::HardLink(path, target) => (EntryType::Link, path, target, ""),
        };
        let mut header = Header::new_gnu();
        // Written raw, because `set_path` refuses the bad paths that the tests need.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o777);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        archive.append(&header, contents.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap().into()
}

/// Answers every request with one archive, until the test's runtime ends.
pub struct Server {
    pub url: String,
    sha256: String,
    requests: Arc<AtomicUsize>,
}

impl Server {
    pub async fn serving(entries: &[Entry<'_>]) -> Self {
        let archive = tar_gz(entries);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Server {
            url: format!("http://{}/runtime.tar.gz", listener.local_addr().unwrap()),
            sha256: hex::encode(Sha256::digest(&archive)),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&server.requests);
        let service = service_fn(move |_| {
            requests.fetch_add(1, Ordering::SeqCst);
            let response = hyper::Response::new(Full::new(archive.clone()));
            std::future::ready(Ok::<_, Infallible>(response))
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let stream = TokioIo::new(stream);
                tokio::spawn(http1::Builder::new().serve_connection(stream, service.clone()));
            }
        });
        server
    }

    pub fn harness(&self) -> HarnessManifest {
        harness_with(Runtime::Archive {
            url: self.url.clone(),
            sha256: self.sha256.clone(),
        })
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}
