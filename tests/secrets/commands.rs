//! `lnk agent secret`, `env.NAME`, and the authorities that a sandbox trusts.

use axum::Router;
use serde_json::json;

use super::server::{Service, TOKEN};
use super::{PLACEHOLDER, add};
use crate::support::terminal::Terminal;
use crate::support::{World, assert_has, assert_lacks, files_holding, read, write};

#[test]
fn a_value_comes_from_a_variable_a_file_or_a_prompt_and_stays_with_its_agent() {
    let world = World::fake();
    let holds = |value| files_holding(&world.home().join(".config/lnk"), value).len();
    let line = "agent secret add API_KEY --host a.example";
    write(world.home().join("key"), "\u{feff}from-a-file\r\n");
    world.lnk(line).env("API_KEY_FILE", "key").ok();
    assert_eq!(holds("\"from-a-file\""), 1);

    let terminal = Terminal::run(world.lnk(line));
    terminal.enter("typed-unseen\n");
    terminal.wait_for("Added API_KEY");
    assert_lacks(&terminal.screen(), "typed-unseen");
    world
        .lnk(line)
        .arg("--host=b.example:8443")
        .arg("--read-only")
        .ok();
    assert_eq!((holds("typed-unseen"), holds("from-a-file")), (1, 0));
    assert_eq!(
        world.lnk("agent secret list").json(),
        json!({"API_KEY": {"hosts": ["a.example", "b.example:8443"], "read_only": true, "has_value": true}})
    );

    world.lnk("agent create copy --from main --yes").ok();
    assert_has(
        &world.lnk("agent secret list --agent copy").ok(),
        "`lnk agent --agent copy secret add API_KEY --host a.example --host b.example:8443 --read-only`",
    );
    let widened = world.lnk(line).output();
    assert_has(
        &String::from_utf8_lossy(&widened.stderr),
        "API_KEY is no longer read-only",
    );
    world.lnk("agent delete --yes").ok();
    assert_eq!(holds("typed-unseen"), 0);
}

#[test]
fn a_wrong_secret_is_refused_with_its_cause_and_nothing_is_saved() {
    let world = World::fake();
    let before = read(world.path("agent.toml"));
    for (words, value, cause) in [
        ("KEY --host a.example", "", "KEY_FILE"),
        ("KEY --host a.example", "short", "shorter than 8"),
        ("KEY --host a.example", "two\r\nlines of it", "line break"),
        ("KEY --host https://a.example", TOKEN, "not one host"),
        ("KEY --host *.example", TOKEN, "not one host"),
        ("KEY --host a.example --query a&b", TOKEN, "query parameter"),
        ("KEY", TOKEN, "--host"),
        ("../KEY --host a.example", TOKEN, "not a variable's name"),
        ("https_proxy --host a.example", TOKEN, "Link itself sets"),
        (
            &format!("KEY={TOKEN} --host a.example"),
            "",
            "only the name KEY",
        ),
    ] {
        let error = world
            .lnk(&format!("agent secret add {words}"))
            .env("KEY", value)
            .fails();
        assert_has(&error, cause);
        assert_lacks(&error, TOKEN);
    }
    world
        .lnk("agent secret remove KEY")
        .fails_with("no secret named KEY");
    world
        .lnk("agent config set env.PATH /x")
        .fails_with("Link itself sets");
    assert_eq!(read(world.path("agent.toml")), before);
    assert_eq!(files_holding(&world.home(), TOKEN).len(), 0);
}

#[test]
fn a_plain_variable_reaches_a_running_agent_as_it_was_written() {
    let world = World::started();
    let text = "a 'b' \"$HOME\" `id` ü";
    world.lnk("agent config set env.GREETING").arg(text).ok();
    world.lnk("agent config set env.API_KEY 5").ok();
    let script = r#"echo "$GREETING $API_KEY""#;
    assert_eq!(world.exec(script).ok(), format!("{text} 5\n"));
    assert_has(&world.send(&format!("!sh {script}")).ok(), text);

    add(&world, "--host a.example");
    world
        .lnk("agent config set env.API_KEY 6")
        .fails_with("API_KEY is a secret");
    assert_eq!(world.exec(script).ok(), format!("{text} {PLACEHOLDER}\n"));
    assert_eq!(
        world.lnk("agent config get env").json(),
        json!({"GREETING": text})
    );
}

#[test]
fn the_owners_authority_is_trusted_inside_beside_the_public_ones_and_its_key_stays_out() {
    let (service, mut world) = (Service::start(Router::new()), World::fake());
    assert_eq!(world.exec("echo $SSL_CERT_FILE").ok(), "\n");
    service.admit(&mut world);
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    write(world.home().join("company.pem"), key + &service.authority);
    for variable in [
        "SSL_CERT_FILE",
        "CURL_CA_BUNDLE",
        "REQUESTS_CA_BUNDLE",
        "GIT_SSL_CAINFO",
    ] {
        let bundle = world.exec(&format!(r#"cat "${variable}""#)).ok();
        assert_has(&bundle, &service.authority);
        assert_lacks(&bundle, "PRIVATE KEY");
        assert!(bundle.matches("BEGIN CERTIFICATE").count() > 50);
    }
    assert_has(
        &world.exec(r#"cat "$NODE_EXTRA_CA_CERTS""#).ok(),
        &service.authority,
    );

    // A tool trusts it too, but has no placeholder.
    add(&world, "--host a.example");
    let script = r#"(cat "$SSL_CERT_FILE"; echo "[$API_KEY]") >seen"#;
    world
        .lnk("agent tool add probe -- bash -c")
        .arg(script)
        .ok();
    world.lnk("agent start").ok();
    crate::tools::post(&world, "one", "probe", crate::tools::call("any"));
    let seen = read(world.path("Tools/probe/seen"));
    assert_has(&seen, &service.authority);
    assert_has(&seen, "[]");
}
