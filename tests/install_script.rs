//! `scripts/install.sh`, with a release on a server of the test's own.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use axum::body::Body;
use axum::http::{StatusCode, Uri};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use minisign::{KeyAlgorithm, KeyPair};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::support::{Invocation, World, assert_has, eventually, files_in, read, serve, write};

const SCRIPT: &str = include_str!("../scripts/install.sh");
/// All that the script may use, besides a program that downloads and one that verifies.
const BASICS: &str = "cat grep gzip mkdir mktemp mv rm sed tail tar uname";
const TOOLS: [&str; 2] = ["curl minisign", "wget openssl"];

/// Someone who publishes releases, and a user who installs them.
struct Site {
    world: World,
    keys: KeyPair,
    url: String,
}

impl Site {
    /// The user has `tools`. The server sends half of a file, and then waits, if `FILE.stalls` exists.
    fn new(tools: &str) -> Self {
        let world = World::empty();
        fs::create_dir(world.root().join("tools")).unwrap();
        for name in BASICS.split(' ').chain(tools.split_whitespace()) {
            let mut found = ["/usr/bin", "/bin"]
                .iter()
                .map(|it| Path::new(it).join(name));
            let program = found.find(|path| path.exists()).expect(name);
            symlink(program, world.root().join("tools").join(name)).unwrap();
        }
        let published = world.root().join("published");
        let url = serve(axum::Router::new().fallback(async move |uri: Uri| {
            let file = published.join(&uri.path()[1..]);
            let mut bytes = fs::read(&file).map_err(|_| StatusCode::NOT_FOUND)?;
            if !file.with_added_extension("stalls").exists() {
                return Ok::<_, StatusCode>(Body::from(bytes));
            }
            bytes.truncate(bytes.len() / 2);
            let half = stream::iter([Ok::<_, std::io::Error>(bytes)]);
            Ok(Body::from_stream(half.chain(stream::pending())))
        }));
        let keys = new_keys();
        Self { world, keys, url }
    }

    /// Returns the archive. Each of its executables prints `version`.
    fn publish(&self, version: &str) -> PathBuf {
        let name = format!("lnk-{version}-{OS}-{ARCH}");
        let program = format!("#!/bin/sh\necho {version}\n");
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for file in ["lnk", "lnk-acp", "README.md"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(program.len() as u64);
            header.set_mode(0o755);
            tar.append_data(&mut header, format!("{name}/{file}"), program.as_bytes())
                .unwrap();
        }
        let archive = self.world.root().join(format!("published/{name}.tar.gz"));
        write(&archive, tar.into_inner().unwrap().finish().unwrap());
        sign(&archive, &self.keys, version);
        archive
    }

    /// As in `curl … | sh`, the shell is to read the script from its input.
    fn shell(&self, version: &str) -> std::process::Command {
        let mut shell = self.world.command("/bin/sh");
        shell
            .env("PATH", self.world.root().join("tools"))
            .env("LNK_RELEASE_URL", &self.url)
            .env("LNK_RELEASE_KEY", self.keys.pk.to_base64())
            .env("LNK_VERSION", version);
        shell
    }

    fn install(&self, version: &str) -> Invocation {
        Invocation::new(self.shell(version)).stdin(SCRIPT)
    }

    fn bin(&self) -> PathBuf {
        self.world.home().join(".local/bin")
    }
}

fn new_keys() -> KeyPair {
    KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519).unwrap()
}

fn sign(archive: &Path, keys: &KeyPair, version: &str) {
    let (bytes, comment) = (
        fs::File::open(archive),
        format!("lnk {version} {OS}-{ARCH}"),
    );
    let signature = minisign::sign(None, &keys.sk, bytes.unwrap(), Some(&comment), None);
    write(signature_of(archive), signature.unwrap().into_string());
}

fn signature_of(archive: &Path) -> PathBuf {
    archive.with_added_extension("minisig")
}

/// The folder has the executables of `version`, and nothing else.
#[track_caller]
fn assert_holds(folder: &Path, version: &str) {
    let program = format!("#!/bin/sh\necho {version}\n");
    let wanted = ["lnk", "lnk-acp"].map(|name| (folder.join(name), program.clone()));
    let found = files_in(folder)
        .into_iter()
        .map(|it| (it.clone(), read(it)));
    assert_eq!(BTreeMap::from_iter(found), BTreeMap::from(wanted));
}

#[test]
#[ignore = "needs curl, wget, minisign and OpenSSL 3"]
fn it_installs_and_upgrades() {
    for tools in TOOLS {
        let site = Site::new(tools);
        for version in ["1.0.0", "1.1.0"] {
            site.publish(version);
            assert_has(&site.install(version).ok(), "Add that folder to your PATH");
            assert_holds(&site.bin(), version);
        }
        let folder = "-my $(programs)";
        site.install("1.0.0").env("LNK_INSTALL_DIR", folder).ok();
        assert_holds(&site.world.home().join(folder), "1.0.0");
    }
}

#[test]
#[ignore = "needs curl, wget, minisign and OpenSSL 3"]
fn what_the_key_did_not_sign_as_this_release_is_refused() {
    for tools in TOOLS {
        let site = Site::new(tools);
        let older = site.publish("1.0.0");
        site.install("1.0.0").ok();
        let newer = site.publish("2.0.0");
        let assert_refused = |cause| {
            site.install("2.0.0").fails_with(cause);
            assert_holds(&site.bin(), "1.0.0");
        };
        let mismatch = "does not match its signature";

        // Another archive, under the true signature.
        fs::copy(&older, &newer).unwrap();
        assert_refused(mismatch);
        // An older release with its own signature, and then with that signature's comment changed.
        let signature = read(signature_of(&older));
        for signature in [&signature, &signature.replace("1.0.0", "2.0.0"), ""] {
            write(signature_of(&newer), signature);
            assert_refused(mismatch);
        }
        sign(&site.publish("2.0.0"), &new_keys(), "2.0.0");
        assert_refused(mismatch);
        fs::remove_file(signature_of(&newer)).unwrap();
        assert_refused("cannot download");

        site.publish("2.0.0");
        site.install("2.0.0").ok();
        assert_holds(&site.bin(), "2.0.0");
    }
}

#[test]
#[ignore = "needs curl and minisign"]
fn a_run_that_is_cut_off_leaves_the_old_release() {
    let site = Site::new(TOOLS[0]);
    site.publish("1.0.0");
    site.install("1.0.0").ok();
    let stalls = site.publish("2.0.0").with_added_extension("stalls");

    for (end, _) in SCRIPT.trim_end().match_indices('\n') {
        site.install("2.0.0").stdin(&SCRIPT[..end]).output();
        assert_holds(&site.bin(), "1.0.0");
    }

    write(&stalls, "");
    let script = site.world.root().join("install.sh");
    write(&script, SCRIPT);
    let is_downloading = || {
        files_in(&site.bin())
            .iter()
            .any(|it| it.ends_with("archive"))
    };
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut shell = site.shell("2.0.0");
        let mut shell = shell.arg(&script).process_group(0).spawn().unwrap();
        eventually("the download begins", is_downloading);
        killpg(Pid::from_raw(shell.id().cast_signed()), signal).unwrap();
        assert!(!shell.wait().unwrap().success());
        assert_has(&read(site.bin().join("lnk")), "1.0.0");
        assert_eq!(is_downloading(), signal == Signal::SIGKILL);
    }

    fs::remove_file(stalls).unwrap();
    site.install("2.0.0").ok();
    assert_holds(&site.bin(), "2.0.0");
}

#[test]
#[ignore = "needs curl"]
fn it_names_what_it_lacks() {
    let site = Site::new("curl");
    site.publish("1.0.0");
    for name in ["LNK_RELEASE_URL", "LNK_RELEASE_KEY", "LNK_VERSION"] {
        site.install("1.0.0").env(name, "").fails_with(name);
    }
    site.install("1.0.0").fails_with("minisign or OpenSSL 3");
    assert!(!site.bin().exists());
}
