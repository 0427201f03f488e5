//! Real programs with a secret, on the real harnesses.

use std::path::{Path, PathBuf};
use std::process::Command;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::json;

use super::server::{Service, TOKEN};
use crate::support::{
    Answer, Invocation, Provider, Tier, World, assert_has, assert_lacks, files_holding, read, write,
};

/// OpenClaw keeps `NPM_TOKEN` from its commands, and Hermes `GH_TOKEN`. The branch is `$1`.
const SCRIPT: &str = r#"
url=https://$GH_HOST
gh api user --jq '"gh: " + .login'
curl -sS --compressed -H "Authorization: token $GH_TOKEN" $url/api/v3/user?curl
python3 -c "
import os, urllib.request as r
print(r.urlopen(r.Request('$url/api/v3/user?python', headers={'Authorization': 'token ' + os.environ['NPM_TOKEN']})).read())"
./node -e "fetch('$url/api/v3/user?node', {headers: {authorization: 'token ' + process.env.GH_TOKEN}}).then(r => r.text()).then(console.log)"
git clone -q $url/git/site.git "$1" && cd "$1" &&
    head -c 2000000 /dev/urandom >"$1" && git add . &&
    git -c user.name=Agent -c user.email=agent@example.org commit -qm "From $1" &&
    git push -q origin "HEAD:refs/heads/$1"
env; cat /proc/[0-9]*/environ .git/config 2>/dev/null | tr '\0' '\n'
"#;

/// What only the full tier has: Hermes's tool for scripts, and a program that ignores the proxy.
const WITHOUT_PROXY: &str = r#"
import os, subprocess
header = "Authorization: token " + os.environ["GH_TOKEN"]
subprocess.run(["curl", "-sS", "--noproxy", "*", "-H", header, f"https://{os.environ['GH_HOST']}/api/v3/user?direct"])
"#;

async fn user(uri: Uri, headers: HeaderMap) -> Response {
    match headers.get("authorization") {
        Some(sent) if *sent == format!("token {TOKEN}") => {
            let login = format!("octocat-{}", uri.query().unwrap_or("gh"));
            Json(json!({"login": login, "token": TOKEN})).into_response()
        }
        _ => StatusCode::UNAUTHORIZED.into_response(),
    }
}

/// Git's own server, behind a challenge.
async fn git(
    State(root): State<PathBuf>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let header = |name| {
        headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    };
    if header("authorization")
        != format!("Basic {}", BASE64.encode(format!("x-access-token:{TOKEN}")))
    {
        return (
            StatusCode::UNAUTHORIZED,
            [("www-authenticate", "Basic realm=\"git\"")],
        )
            .into_response();
    }
    let mut backend = Command::new("git");
    backend
        .arg("http-backend")
        .env_clear()
        .env("GIT_PROJECT_ROOT", root)
        .envs([
            ("PATH", "/usr/bin:/bin"),
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "agent"),
            ("REQUEST_METHOD", method.as_str()),
            ("PATH_INFO", uri.path().trim_start_matches("/git")),
            ("QUERY_STRING", uri.query().unwrap_or_default()),
            ("CONTENT_TYPE", header("content-type")),
            ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ("GIT_PROTOCOL", header("git-protocol")),
        ]);
    let printed = Invocation::new(backend).stdin(body).output().stdout;
    let end = printed.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    let head = String::from_utf8_lossy(&printed[..end]);
    let kind = head
        .lines()
        .find_map(|line| line.strip_prefix("Content-Type: "));
    (
        [("content-type", kind.unwrap())],
        printed[end + 4..].to_vec(),
    )
        .into_response()
}

fn git_in(world: &World, folder: &Path, words: &str) -> String {
    let mut git = world.command("git");
    git.current_dir(folder).args(words.split(' '));
    Invocation::new(git).ok()
}

fn real_programs_use_a_secret(tier: Tier) {
    let mut world = World::real("openclaw", tier);
    let (node, root) = (
        world.install("openclaw").join("runtime/bin/node"),
        world.root(),
    );
    world.install("hermes");
    world.lnk_online("agent program add gh").ok();
    let provider = Provider::for_world(&mut world);
    git_in(&world, &root, "init -q --bare site.git");
    let routes = Router::new()
        .route("/api/v3/user", get(user))
        .route("/git/{*path}", any(git));
    let service = Service::start(routes.with_state(root.clone()));
    service.admit(&mut world);
    // Nobody allows a host, so no harness can call home.
    world.lnk("agent config set network ask").ok();
    let host = format!("host.link.internal:{}", service.port);
    world.lnk("agent config set env.GH_HOST").arg(host).ok();
    for name in ["GH_ENTERPRISE_TOKEN", "GH_TOKEN", "NPM_TOKEN"] {
        let line = format!("agent secret add {name} --host {}", service.host());
        world.lnk(&line).env(name, TOKEN).ok();
    }
    write(world.path("Home/work.sh"), SCRIPT);
    world
        .lnk("agent start --model anthropic/claude-sonnet-5")
        .ok();
    // Hermes comes without Node, and may not read OpenClaw's release.
    let mut copy = world.command("cp");
    copy.arg("-aT")
        .arg(node.ancestors().nth(2).unwrap())
        .arg(world.path("Home/runtime"));
    Invocation::new(copy).ok();
    std::os::unix::fs::symlink("runtime/bin/node", world.path("Home/node")).unwrap();

    for (harness, tool) in [("openclaw", "exec"), ("hermes", "terminal")] {
        if harness == "hermes" {
            world.switch(harness).ok();
        }
        let command = format!("bash work.sh {harness} >{harness}.txt 2>&1");
        provider.will([Answer::Tool(
            tool,
            json!({"command": command, "yieldMs": 120_000}),
        )]);
        world.send("Do the work.").ok();
        assert_has(&provider.last().text(), "$GH_TOKEN` is a placeholder");
        let printed = read(world.path(&format!("Home/{harness}.txt")));
        for program in ["gh", "curl", "python", "node"] {
            assert_has(&printed, &format!("octocat-{program}"));
        }
        assert_lacks(&printed, TOKEN);
        let pushed = git_in(
            &world,
            &root.join("site.git"),
            &format!("log --format=%s {harness}"),
        );
        assert_eq!(pushed, format!("From {harness}\n"));
    }
    if world.status()["sandbox"] == "full" {
        provider.will([Answer::Tool("execute_code", json!({"code": WITHOUT_PROXY}))]);
        world.send("Now without the proxy.").ok();
        assert_has(&provider.last().text(), "octocat-direct");
    }
    assert_eq!(files_holding(&world.path("Harnesses"), TOKEN).len(), 0);
    assert!(
        provider
            .requests()
            .iter()
            .all(|it| !it.text().contains(TOKEN))
    );
}

#[test]
#[ignore = "needs git, curl and Python, and installs gh; .ci/run runs it"]
fn gh_git_curl_python_and_node_use_a_secret_in_the_full_tier() {
    real_programs_use_a_secret(Tier::Native);
}

#[test]
#[ignore = "needs git, curl and Python, and installs gh; .ci/run --all runs it"]
fn gh_git_curl_python_and_node_use_a_secret_in_the_basic_tier() {
    real_programs_use_a_secret(Tier::Docker);
}
