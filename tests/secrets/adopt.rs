//! A stray's `.env`.

use serde_json::json;

use crate::support::{World, assert_has, assert_lacks, files_holding, write};

const ENV: &str = "\u{feff}# mine\r\n\
    export GH_TOKEN=\"made-up-secret-1\"\r\n\
    NETBOX_URL=https://netbox.example:8443/api\r\n\
    NETBOX_API_TOKEN=made-up-secret-2\r\n\
    ROUTER_PASSWORD=made-up-secret-3\r\n\
    DATABASE=postgres://me:made-up-secret-4@db.example/main\r\n\
    ANTHROPIC_API_KEY=made-up-secret-5\r\n\
    TELEGRAM_BOT_TOKEN=made-up-secret-6\r\n\
    TERMINAL_ENV=docker\r\n\
    PATH=/elsewhere\r\n\
    CITY=New York # home\r\n\
    UNITS=imperial\r\n";

#[test]
fn a_strays_env_file_becomes_secrets_and_variables_only_with_a_yes() {
    let world = World::fake();
    write(world.home().join("old/SOUL.md"), "You are Ada.\n");
    write(world.home().join("old/.env"), ENV);
    world.lnk("agent config set env.UNITS metric").ok();
    let adopt = || world.lnk("agent harness adopt old --harness hermes");

    assert_has(&adopt().ok(), "adopt --yes");
    assert_eq!(world.lnk("agent secret list").json(), json!({}));

    let output = adopt().arg("--yes").output();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_has(
        &printed,
        "`lnk agent secret add ROUTER_PASSWORD --host HOST`",
    );
    assert_has(
        &printed,
        "ANTHROPIC_API_KEY, TELEGRAM_BOT_TOKEN, TERMINAL_ENV in .env",
    );
    assert_lacks(&printed, "made-up-secret");
    assert_eq!(
        world.lnk("agent secret list").json(),
        json!({
            "GH_TOKEN": {"hosts": ["api.github.com", "github.com", "uploads.github.com"], "has_value": true},
            "NETBOX_API_TOKEN": {"hosts": ["netbox.example:8443"], "has_value": true},
        })
    );
    assert_eq!(
        world.lnk("agent config get env").json(),
        json!({"CITY": "New York", "NETBOX_URL": "https://netbox.example:8443/api", "UNITS": "metric"})
    );
    let holding = |folder| files_holding(&world.home().join(folder), "made-up-secret").len();
    assert_eq!((holding("Link"), holding(".config/lnk")), (0, 2));
}
