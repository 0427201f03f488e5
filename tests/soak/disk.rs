//! A small disk that can be filled, in a mount namespace that ends with the test.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, thread};

use nix::mount::{MsFlags, mount};

const INSIDE: &str = "LNK_SOAK_IN_NAMESPACE";

/// Runs the calling test again in a namespace of its own. Returns false to that second run, and
/// on a machine that allows no such namespace.
pub fn ran_in_own_namespace() -> bool {
    if env::var_os(INSIDE).is_some() {
        return false;
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]);
        command
    };
    let probe = unshare().arg("true").output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        assert!(
            env::var_os("CI").is_none(),
            "CI must allow a mount namespace, or nothing there tests a full disk"
        );
        // Not `eprintln`, which a passing test hides.
        let notice = b"soak: this machine allows no mount namespace, so the disk is not filled\n";
        io::stderr().write_all(notice).unwrap();
        return false;
    }
    // A mount point can be removed only from out here.
    let scratch = tempfile::tempdir().unwrap();
    let mut run = unshare()
        .arg(env::current_exe().unwrap())
        .args(["--exact", "--include-ignored", "--nocapture"])
        .arg(thread::current().name().unwrap())
        .env(INSIDE, "1")
        .env("TMPDIR", scratch.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut has_passed = false;
    for line in BufReader::new(run.stdout.take().unwrap()).lines() {
        let line = line.unwrap();
        has_passed |= line.contains("ok. 1 passed");
        println!("{line}");
    }
    assert!(run.wait().unwrap().success() && has_passed);
    true
}

pub struct Disk {
    ballast: PathBuf,
}

impl Disk {
    /// `None` outside a namespace of the test's own.
    pub fn mount(at: &Path) -> Option<Self> {
        env::var_os(INSIDE)?;
        fs::create_dir_all(at).unwrap();
        let (kind, options) = (Some("tmpfs"), Some("size=192m,mode=700"));
        mount(kind, at, kind, MsFlags::empty(), options).unwrap();
        Some(Self {
            ballast: at.join("ballast"),
        })
    }

    pub fn while_full(&self, wait: impl FnOnce()) {
        let mut ballast = File::create(&self.ballast).unwrap();
        let block = vec![0; 1 << 20];
        let error = std::iter::repeat_with(|| ballast.write_all(&block)).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), io::ErrorKind::StorageFull);
        wait();
        fs::remove_file(&self.ballast).unwrap();
    }
}
