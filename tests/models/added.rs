//! `lnk provider`: providers and prices of the user's own.

use super::providers::world;
use crate::support::provider::KEY;
use crate::support::{Provider, assert_has, assert_lacks, files_holding};

#[test]
fn an_added_provider_is_used_at_the_users_prices_and_removed_with_its_keys() {
    let ((world, _local), provider) = (world(), Provider::start());
    let add = |key: &str| {
        let line = "provider add acme --api messages --key-env ACME_KEY --input-price 1000 --output-price 2000 --url";
        world.lnk(line).arg(&provider.url).env("ACME_KEY", key)
    };
    add("made-up-and-wrong").fails_with("acme answered 401");
    assert_lacks(&world.lnk("provider list").ok(), "acme");
    add(KEY).ok();
    assert_has(&world.lnk("provider list").ok(), &provider.url);

    world.lnk("agent start --model acme/big").ok();
    world.send("hi").ok();
    let request = provider.last();
    assert_eq!(
        (&*request.path, &request.headers["x-api-key"]),
        ("/v1/messages", &KEY.parse().unwrap())
    );
    let [fresh, output, read, written] = provider.counted();
    let cost = (fresh + read + written + 2 * output) as f64 / 1000.0;
    let spent = &world.lnk("agent usage").json()["total"]["usd"];
    assert!(
        (spent.as_f64().unwrap() - cost).abs() < 1e-6,
        "{spent} {cost}"
    );

    // A running agent takes up a new price.
    let dearer = "provider add acme --model acme/big --input-price 1000000 --output-price 1";
    assert_has(&world.lnk(dearer).ok(), "your price for acme/big.");
    world.send("hi").fails_with("does not cover another call");

    world
        .lnk("provider remove acme")
        .fails_with("in use by: main");
    world.lnk("agent config set model echo").ok();
    world.lnk("provider remove acme").ok();
    assert!(files_holding(&world.home(), KEY).is_empty());
    world
        .lnk("agent start --model acme/big")
        .fails_with("no provider named acme");
}

#[test]
fn one_without_a_key_gets_none_and_a_bad_one_is_refused() {
    let ((world, _local), provider) = (world(), Provider::local(|it| it));
    world.lnk("provider add box --url").arg(&provider.url).ok();
    assert_has(
        &world.lnk("agent start --model box/x").ok(),
        "knows no price",
    );
    world.send("hi").ok();
    assert_eq!(provider.last().path, "/v1/chat/completions");
    assert_eq!(provider.last().headers.get("authorization"), None);

    for (line, cause) in [
        ("provider add other", "--url URL"),
        ("provider add other --url ftp://127.0.0.1", "not an http"),
        (
            "provider add local --url http://127.0.0.1:1",
            "not a provider's name",
        ),
        (
            "provider add gemini --url http://127.0.0.1:1",
            "GEMINI_BASE_URL",
        ),
        (
            "provider add box --key-env sk-made-up",
            "not the name of a variable",
        ),
        (
            "provider add box --input-price=-1 --output-price 1",
            "number of dollars",
        ),
        (
            "provider add other --url http://127.0.0.1:1/v1/chat/completions",
            "ends in /chat/completions",
        ),
        ("provider remove other", "no provider named other"),
        ("provider remove gemini", "built-in"),
    ] {
        world.lnk(line).fails_with(cause);
    }
}
