use std::path::Path;
use std::process::Output;
use std::time::Duration;

use lnk_agent::ui::Unattended;
use tokio::time::{sleep, timeout};

use super::fixtures::{TestStore, bare_harness};
use crate::progress::Progress;
use crate::staging::{InstallLock, Staging};
use crate::user_env::UserEnv;
use crate::{InstallError, tool};

async fn run_script(
    test: &TestStore,
    script: &str,
    user: &UserEnv,
) -> Result<Output, InstallError> {
    let root = &test.store.root;
    let lock =
        InstallLock::acquire(root, "fake", &Progress::new(&Unattended, String::new())).await?;
    let staging = Staging::create(lock, &root.join("unused")).await?;
    let mut shell = tool::command(Path::new("/bin/sh"), &staging, user);
    shell.args(["-c", script, "sh"]).arg(test.dir.path());
    tool::run("sh", shell, &staging).await
}

#[tokio::test]
async fn a_tool_gets_the_proxy_but_no_key_home_or_path_of_the_user() {
    let test = TestStore::new();
    let user = UserEnv::from_iter([
        ("https_proxy", "http://proxy.test"),
        ("ANTHROPIC_API_KEY", "private"),
        ("HOME", "/private-home"),
        ("PATH", "/private-bin"),
    ]);

    let script = r#"echo "$https_proxy,$ANTHROPIC_API_KEY,${HOME##*/},${PATH##*/release/}""#;
    let output = run_script(&test, script, &user).await.unwrap();

    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "http://proxy.test,,scratch,runtime/bin\n"
    );
}

#[tokio::test]
async fn a_failure_is_named_by_its_cause() {
    let (test, user) = (TestStore::new(), UserEnv::default());
    for (words, message) in [
        (
            "code EINTEGRITY",
            "a package that sh downloaded does not match its pinned hash",
        ),
        ("code ENOTFOUND", "cannot download the packages with sh"),
        ("something else", "sh could not install the packages"),
    ] {
        let script = format!("echo {words} >&2; exit 1");
        let error = run_script(&test, &script, &user).await.unwrap_err();
        assert_eq!(error.to_string(), message);
    }
}

#[tokio::test]
async fn an_abandoned_tool_ends_with_its_children() {
    let (test, user) = (TestStore::new(), UserEnv::default());
    // The child keeps the lock open, so the next install can start only once it is dead.
    let script = r#"exec 3<&0; /bin/sleep 120 & : >"$1/started"; wait"#;
    let started = async {
        while !test.dir.path().join("started").exists() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        ended = run_script(&test, script, &user) => panic!("the tool ended early: {ended:?}"),
        () = started => {}
    }

    let next = timeout(Duration::from_secs(60), test.install(&bare_harness())).await;
    assert!(matches!(next, Ok(Ok(_))), "{next:?}");
}
