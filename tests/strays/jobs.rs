//! A stray's heartbeat and cron jobs, which become paused schedules.

use serde_json::{Value, json};

use super::{KEY, put, stray_openclaw};
use crate::support::{World, assert_has, assert_lacks};

fn schedules(world: &World) -> Vec<Value> {
    serde_json::from_value(world.lnk("agent schedule list").json()).unwrap()
}

#[test]
fn they_are_adopted_paused_and_only_once() {
    let world = World::fake();
    let state = stray_openclaw(&world);
    let heartbeat = json!({"every": "2h", "activeHours": {"start": "08:00", "end": "24:00"}});
    let settings = json!({"agents": {"defaults": {"heartbeat": heartbeat}}});
    put(
        &state,
        &[
            ("openclaw.json", &settings.to_string()),
            (
                "workspace/HEARTBEAT.md",
                "\u{feff}# Checks\r\n- Look at the inbox\r\n",
            ),
        ],
    );
    std::fs::create_dir_all(state.join("state")).unwrap();
    let database = rusqlite::Connection::open(state.join("state/openclaw.sqlite")).unwrap();
    let tables = "CREATE TABLE cron_jobs (store_key, job_id, job_json, sort_order);
        CREATE TABLE cron_job_scratch (store_key, job_id, content)";
    database.execute_batch(tables).unwrap();
    for (name, schedule) in [
        (
            "Morning brief!",
            json!({"kind": "cron", "expr": "0 7 * * *", "tz": "Asia/Tokyo"}),
        ),
        (
            "gone by",
            json!({"kind": "at", "at": "2020-01-01T09:00:00.000Z"}),
        ),
        ("watcher", json!({"kind": "stream", "command": ["tail"]})),
    ] {
        let payload = json!({"kind": "agentTurn", "message": format!("Sum up, with {KEY}")});
        let job = json!({"id": name, "name": name, "schedule": schedule, "payload": payload});
        let sql = "INSERT INTO cron_jobs VALUES ('', ?, ?, 0)";
        database.execute(sql, [name, &job.to_string()]).unwrap();
    }

    let said = world.lnk("agent harness adopt --harness openclaw").ok();
    for part in [
        "schedule resume heartbeat",
        "schedule resume morning-brief",
        "job gone by",
        "job watcher",
    ] {
        assert_has(&said, part);
    }
    let [beat, brief] = &schedules(&world)[..] else {
        panic!("{said}");
    };
    assert_eq!(
        json!([
            beat["every"],
            beat["between"],
            beat["paused"],
            brief["tz"],
            brief["paused"]
        ]),
        json!(["2h", "08:00-00:00", true, "Asia/Tokyo", true])
    );
    assert_has(&beat["text"].to_string(), "Look at the inbox");
    assert_lacks(&brief["text"].to_string(), KEY);
    assert_has(
        &world.lnk("agent schedule resume morning-brief").ok(),
        "07:00 JST",
    );

    world.lnk("agent schedule remove heartbeat").ok();
    world.lnk("agent harness adopt --harness openclaw").ok();
    let hermes = json!({"jobs": [
        {"id": "a1", "name": "morning brief", "prompt": "Brief me.", "schedule": {"kind": "interval", "minutes": 90}},
    ]});
    put(
        &world.home().join(".hermes"),
        &[
            ("memories/USER.md", "Ann"),
            ("cron/jobs.json", &hermes.to_string()),
        ],
    );
    world.lnk("agent harness adopt --harness hermes").ok();
    let all = Vec::from_iter(
        schedules(&world)
            .iter()
            .map(|it| json!([it["name"], it["paused"], it["every"]])),
    );
    assert_eq!(
        json!(all),
        json!([
            ["morning-brief", null, null],
            ["morning-brief-2", true, "1h 30m"]
        ])
    );
}
