//! What users stored with a release opens, whole. `scripts/freeze-release.py` made the data with
//! that release's own executables, and it never changes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use axum::Json;
use axum::http::HeaderMap;
use axum::routing::get;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::phone::fakes::{Phone, Service};
use crate::support::{Provider, World, assert_has, assert_lacks, read, serve, write};
use crate::tools::SECRET;

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/released/0.1.0");
/// Where the data was made.
const HOME: &str = "/tmp/link-released/home";
const SERVER: &str = "http://127.0.0.1:18473";
const FILES: [&str; 4] = [
    "You speak plainly.",
    "I keep bees.",
    "Use metric units.",
    "honey",
];
const MEMORY: [&str; 3] = [
    "The queen is marked blue",
    "The smoker needs fuel",
    "The shed key is under the pot",
];

/// The frozen home, with the tests' servers in place of those that it knew.
struct Released {
    world: World,
    hosted: Provider,
    local: Provider,
    phone: Phone,
}

impl Released {
    /// As if the user had moved their home since.
    fn moved() -> Self {
        let mut world = World::empty();
        let (hosted, phone) = (
            Provider::start(),
            Phone::start(Service::Telegram, &mut world),
        );
        let models = json!({"data": [{"id": "deepseek/x", "context_length": 32768}]});
        let local =
            Provider::local(|router| router.route("/v1/models", get(async || Json(models))));
        let tool = serve(axum::Router::new().fallback(async |headers: HeaderMap| {
            let is_known = headers["authorization"] == format!("Bearer {SECRET}");
            Json(json!({"jsonrpc": "2.0", "id": 1, "result": {"known": is_known}}))
        }));
        let places = [
            (HOME.to_owned(), world.home().to_str().unwrap().to_owned()),
            (format!("{SERVER}/anthropic"), hosted.url.clone()),
            (format!("{SERVER}/local"), local.url.clone()),
            (format!("{SERVER}/telegram"), phone.url.clone()),
            (SERVER.to_owned(), tool),
        ];
        let relocate = |text: String| {
            places
                .iter()
                .fold(text, |text, (old, new)| text.replace(old, new))
        };
        copy(DATA.as_ref(), &world.home(), &relocate);
        Self {
            world,
            hosted,
            local,
            phone,
        }
    }

    /// The release filed an agent's secrets under a digest of its folder's path.
    fn in_place() -> Self {
        let released = Self::moved();
        let filed = |folder: &Path| {
            let digest = Sha256::digest(folder.to_str().unwrap());
            released.world.home().join(format!(
                ".config/lnk/agents/main-{}",
                hex::encode(&digest[..4])
            ))
        };
        let here = released.world.home().join("Link/Agents/main");
        fs::rename(
            filed(&Path::new(HOME).join("Link/Agents/main")),
            filed(&here),
        )
        .unwrap();
        released
    }

    fn assert_secrets_work(&self) {
        let Self {
            world,
            hosted,
            phone,
            ..
        } = self;
        // The key that new agents inherit must not stand in for the agent's own.
        write(
            world.home().join(".config/lnk/keys/anthropic.json"),
            json!({"key": "another", "url": hosted.url}).to_string(),
        );
        world.lnk("agent start").ok();
        assert_eq!(phone.next().text, "A paid answer.");
        assert_eq!(phone.ask("What do you know?").text, "Noted.");
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
        assert_has(&post(world, "cli:tools", "scale", ping), r#""known":true"#);
    }
}

fn copy(from: &Path, to: &Path, relocate: &dyn Fn(String) -> String) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (path, to) = (entry.path(), to.join(entry.file_name()));
        if let Ok(target) = fs::read_link(&path) {
            fs::create_dir_all(to.parent().unwrap()).unwrap();
            symlink(relocate(target.to_str().unwrap().into()), to).unwrap();
        } else if path.is_dir() {
            copy(&path, &to, relocate);
        } else {
            let text = String::from_utf8(fs::read(&path).unwrap());
            write(
                to,
                text.map_or_else(|bytes| bytes.into_bytes(), |text| relocate(text).into()),
            );
        }
    }
}

fn column(rows: &Value, key: &str) -> Vec<String> {
    let cells = rows
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|row| row[key].as_str());
    cells.map(String::from).collect()
}

fn assert_has_chats(world: &World, agent: &str) {
    for (chat, message, answer) in [
        ("cli:main", "The first message", "A paid answer."),
        ("cli:work", "A message at work", "A paid answer."),
        ("telegram:42", "From the phone", "A paid answer."),
    ] {
        let first = &world
            .lnk(&format!("agent chat show {chat} --agent {agent}"))
            .json()[0];
        assert_eq!([&first["message"], &first["answer"]], [message, answer]);
    }
}

#[test]
fn a_folder_of_the_users_named_local_stays_theirs() {
    let Released { world, .. } = &Released::in_place();
    write(world.path("Local/diary.txt"), "private");
    let started = world.lnk("agent start").output();
    assert!(started.status.success());
    world
        .lnk("agent exec -- touch")
        .arg(world.path("Local/made"))
        .ok();
    world.lnk("agent restart").ok();

    assert_eq!(read(world.path("Local-yours/diary.txt")), "private");
    assert!(!world.path("Local/diary.txt").exists() && world.path("Local/made").exists());
    let told = format!("{started:?} {:?}", world.turns("cli:main"));
    assert_has(&told, "Your folder Local is now Local-yours");

    // From then on it stays the agent's, even in a copy without Link's records.
    world.lnk("agent stop").ok();
    fs::remove_dir_all(world.path(".lnk")).unwrap();
    world.lnk("agent chat list").ok();
    assert!(world.path("Local/made").exists());
}

#[test]
fn its_records_are_all_there() {
    let Released { world, .. } = &Released::in_place();
    assert_eq!(
        column(&world.lnk("agent list").json(), "agent"),
        ["local", "main"]
    );
    assert_eq!(world.lnk("agent config get network").json(), "none");
    assert_eq!(world.lnk("agent config get budget.daily_usd").json(), 3.0);
    assert_has_chats(world, "main");
    assert_eq!(
        column(&world.lnk("agent schedule list").json(), "name"),
        ["news", "party"]
    );
    assert_has(&world.lnk("plugin list").ok(), "mine");
    assert_has(&world.lnk("agent harness list").ok(), "mine");

    let spent = &world.lnk("agent usage --days 3650").json()["total"];
    assert_eq!(
        [
            &spent["calls"],
            &spent["input_tokens"],
            &spent["output_tokens"]
        ],
        [3, 3000, 300]
    );
    assert_eq!(spent["usd"], 0.0135);

    let memory = world.lnk("agent memory list").ok();
    MEMORY.iter().for_each(|entry| assert_has(&memory, entry));
    assert_lacks(&memory, "Mill Lane");
    let log = world.lnk("agent memory log").json();
    let added = log.as_array().unwrap().iter().find(|change| {
        change["files"][0]["added"]
            .to_string()
            .contains("Mill Lane")
    });
    world
        .lnk("agent memory restore --yes")
        .arg(added.unwrap()["id"].to_string())
        .ok();
    assert_has(&world.lnk("agent memory list").ok(), "Mill Lane");
}

#[test]
fn it_runs_with_its_secrets_its_memory_and_its_unsent_answer() {
    let released = Released::in_place();
    released.assert_secrets_work();
    let Released { world, hosted, .. } = &released;
    for harness in ["other", "fake"] {
        if harness == "fake" {
            world.switch(harness).ok();
        }
        world.send("And now?").ok();
        let request = hosted.last().text();
        for text in FILES
            .iter()
            .chain(&MEMORY)
            .chain(&["Never send money.", "The first message"])
        {
            assert_has(&request, text);
        }
        MEMORY.iter().for_each(|entry| {
            assert_eq!(
                request.matches(entry).count()
                    - request.matches(&format!("echo '- {entry}")).count(),
                1,
                "{entry}"
            )
        });
        assert_lacks(&request, "Mill Lane");
    }
}

#[test]
fn its_secrets_follow_a_home_that_has_moved() {
    Released::moved().assert_secrets_work();
}

#[test]
fn its_local_model_stays_local_whatever_its_name() {
    let Released {
        world,
        hosted,
        local,
        ..
    } = &Released::in_place();
    let cloud = |line| {
        world
            .lnk(line)
            .env("DEEPSEEK_API_KEY", "made-up")
            .env("DEEPSEEK_BASE_URL", &hosted.url)
    };
    cloud("agent start --agent local").ok();
    cloud("agent chat send --agent local Again").ok();
    let request = local.last();
    assert_eq!(request.body["model"], "deepseek/x");
    assert_has(&request.text(), "A local message");
    assert!(hosted.requests().is_empty());
}

#[test]
fn its_archive_restores() {
    let Released { world, .. } = &Released::in_place();
    world.lnk("agent create copy --from main.tar.gz --yes").ok();
    assert_has_chats(world, "copy");
    let memory = world.lnk("agent memory list --agent copy").ok();
    MEMORY.iter().for_each(|entry| assert_has(&memory, entry));
    let folder = world.home().join("Link/Agents/copy");
    for file in [
        "Persona.md",
        "Owner.md",
        "Instructions.md",
        "Contract.md",
        "Skills/honey/SKILL.md",
        "Home/hives.txt",
    ] {
        assert_eq!(read(folder.join(file)), read(world.path(file)));
    }
    assert_eq!(
        column(
            &world.lnk("agent schedule list --agent copy").json(),
            "name"
        ),
        ["news", "party"]
    );
    assert_eq!(
        world
            .lnk("agent config get budget.daily_usd --agent copy")
            .json(),
        3.0
    );
}

/// Has the harness post one MCP message to a tool, and returns the reply.
fn post(world: &World, chat: &str, tool: &str, message: Value) -> String {
    write(world.path("Home/body"), message.to_string());
    let script = format!(
        r#"!sh exec 3<>/dev/tcp/127.0.0.1/${{LNK_DOOR##*:}}; printf 'POST /tools/{tool} HTTP/1.0\r\nauthorization: Bearer %s\r\nmcp-session-id: s1\r\ncontent-length: %s\r\n\r\n' $LNK_DOOR_TOKEN $(wc -c <body) | cat - body >&3; cat <&3"#
    );
    world.send_to(chat, &script).ok()
}
