use std::io;
use std::os::unix::fs::PermissionsExt;

use link_plugin::manifest::Runtime;

use super::fixtures::Entry::{self, File, HardLink, Symlink};
use super::fixtures::{Server, TestStore, bare_harness, harness_with};
use crate::InstallError;

const RUNTIME: &[Entry] = &[
    File("top/lib/real", "runtime"),
    Symlink("top/bin/run", "../lib/real"),
];

fn archive(url: &str, sha256: &str) -> Runtime {
    let (url, sha256) = (url.to_owned(), sha256.to_owned());
    Runtime::Archive { url, sha256 }
}

#[tokio::test]
async fn an_archive_becomes_the_runtime() {
    let (test, server) = (TestStore::new(), Server::serving(RUNTIME).await);
    let harness = server.harness();
    assert!(!test.store.is_installed(&harness).unwrap());

    let release = test.install(&harness).await.unwrap();

    let program = release.join("runtime/bin/run");
    assert_eq!(fs_err::read_to_string(&program).unwrap(), "runtime");
    assert_eq!(
        program.metadata().unwrap().permissions().mode() & 0o777,
        0o755
    );
    assert!(test.store.is_installed(&harness).unwrap());
    assert_eq!(test.store.release_dir(&harness).unwrap(), release);
    assert_eq!(test.contents(), [release]);
}

#[tokio::test]
async fn an_installed_release_needs_no_download_and_no_lock() {
    let (test, server) = (TestStore::new(), Server::serving(RUNTIME).await);
    let release = test.install(&server.harness()).await.unwrap();
    let lock = test.store.root.join(".fake.lock");
    fs_err::remove_file(&lock).unwrap();

    assert_eq!(test.install(&server.harness()).await.unwrap(), release);
    assert_eq!(server.requests(), 1);
    assert!(!lock.exists());
}

#[tokio::test]
async fn concurrent_installs_share_one_download() {
    let (test, server) = (TestStore::new(), Server::serving(RUNTIME).await);
    let harness = server.harness();

    let (first, second) = tokio::join!(test.install(&harness), test.install(&harness));

    assert_eq!(first.unwrap(), second.unwrap());
    assert_eq!(server.requests(), 1);
}

#[tokio::test]
async fn a_wrong_hash_installs_nothing() {
    let (test, server) = (TestStore::new(), Server::serving(RUNTIME).await);
    let harness = harness_with(archive(&server.url, &"0".repeat(64)));

    let error = test.install(&harness).await.unwrap_err();

    assert!(matches!(error, InstallError::WrongHash { .. }), "{error:?}");
    assert!(test.contents().is_empty());
}

#[tokio::test]
async fn an_unreachable_server_is_named_without_its_password() {
    // Bound and not listening, so that it refuses and nobody else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let harness = harness_with(archive(&format!("http://ana:hunter2@{address}/a"), "0"));

    let error = TestStore::new().install(&harness).await.unwrap_err();

    assert_eq!(
        error.to_string(),
        format!("cannot download http://{address}/a")
    );
    assert!(!format!("{error:?}").contains("hunter2"));
}

#[tokio::test]
async fn an_archive_cannot_reach_outside_its_folder() {
    let test = TestStore::new();
    let outside = test.dir.path().join("outside");
    fs_err::write(&outside, "untouched").unwrap();
    let up = "../../../../..";

    let archives: [&[Entry]; 6] = [
        &[File("top/../../../../../outside", "changed")],
        &[Symlink("top/up", up), File("top/up/outside", "changed")],
        &[HardLink("top/link", "../../../../outside")],
        &[Symlink("top/here", "."), Symlink("top/link", "here/..")],
        &[Symlink("top", up)],
        &[File("one/file", ""), Symlink("two/up", up)],
    ];
    for entries in archives {
        let server = Server::serving(entries).await;
        let error = test.install(&server.harness()).await.unwrap_err();
        assert!(matches!(error, InstallError::Unpack(_)), "{error:?}");
        assert!(test.contents().is_empty());
        assert_eq!(fs_err::read_to_string(&outside).unwrap(), "untouched");
    }
}

#[tokio::test]
async fn the_leftovers_of_a_killed_install_are_cleared() {
    let test = TestStore::new();
    fs_err::create_dir_all(test.store.root.join(".fake.staging/release/half-made")).unwrap();
    assert!(!test.store.is_installed(&bare_harness()).unwrap());

    let release = test.install(&bare_harness()).await.unwrap();

    assert!(!release.join("half-made").exists());
    assert_eq!(test.contents(), [release]);
}

#[tokio::test]
async fn a_release_appears_only_once_finish_has_succeeded() {
    let (test, harness) = (TestStore::new(), bare_harness());
    let failed = test
        .installer()
        .install(&harness, async |_| Err(io::Error::other("no")))
        .await;
    assert!(matches!(failed, Err(InstallError::Finish(_))));
    assert!(test.contents().is_empty());

    let installer = test.installer();
    let install = installer.install(&harness, async |staged| {
        assert!(!test.store.is_installed(&harness).unwrap());
        fs_err::write(staged.join("finished"), "")
    });
    assert!(install.await.unwrap().join("finished").exists());
}

#[test]
fn names_must_be_plain() {
    let store = TestStore::new().store;
    for name in [
        "", "..", "../up", "/root", "a/b", ".hidden", "-flag", "a\nb",
    ] {
        let (mut by_name, mut by_release) = (bare_harness(), bare_harness());
        by_name.name = name.to_owned();
        by_release.release = name.to_owned();
        for harness in [by_name, by_release] {
            let refused = store.release_dir(&harness);
            assert!(
                matches!(refused, Err(InstallError::InvalidPins(_))),
                "{name:?}"
            );
        }
    }
}

#[test]
fn the_folder_depends_on_the_pins_of_this_platform_only() {
    let store = TestStore::new().store;
    let mut harness = harness_with(archive("a", "1"));
    let folder = store.release_dir(&harness).unwrap();
    assert_ne!(
        store.release_dir(&harness_with(archive("a", "2"))).unwrap(),
        folder
    );

    harness
        .install
        .runtime
        .insert("other".to_owned(), archive("b", "3"));
    assert_eq!(store.release_dir(&harness).unwrap(), folder);

    harness
        .install
        .runtime
        .retain(|platform, _| platform == "other");
    let refused = store.release_dir(&harness);
    assert!(matches!(
        refused,
        Err(InstallError::UnsupportedPlatform { .. })
    ));
}
