//! Waiting out a provider's bad moments.

use super::in_every_api;
use crate::chat::with_provider;
use crate::support::provider::KEY;
use crate::support::{Answer, World, assert_has, assert_lacks, eventually, read};

#[test]
fn an_overload_is_ridden_out_as_a_status_or_as_the_first_event_of_a_stream() {
    in_every_api(|world, provider, _| {
        provider.will([
            Answer::FailsAtOnce("overloaded_error", "Overloaded"),
            Answer::Status(503, "Back soon"),
            Answer::RateLimited(0),
            Answer::Raw(402, vec![("retry-after", "0")], "Credit is held".into()),
            "Here.".into(),
        ]);
        assert_eq!(world.send("hi").ok(), "Here.\n");
        assert_lacks(&read(world.harness_path("last-reply")), "Overloaded");
    });
}

#[test]
fn a_long_wait_is_told_and_outlasts_the_turns_timeout() {
    let (world, provider) = with_provider();
    world.lnk("agent config set turn_timeout 15s").ok();
    provider.will([Answer::RateLimited(20), "Here.".into()]);
    let output = world.send("hi").output();
    let shown = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.stdout, b"Here.\n", "{shown}");
    assert_has(&shown, "Link tries again in 20 s");
}

#[test]
fn a_turn_can_be_stopped_while_it_waits() {
    let (world, provider) = with_provider();
    provider.will([Answer::RateLimited(170)]);
    let waiting = world.send("hi").spawn();
    eventually("it waits", || {
        world.logs().contains("trying again in 170 s")
    });
    world.send("/stop").ok();
    assert_has(&waiting.fails(), "cancelled");
    assert_eq!(world.send("hi").ok(), "Noted.\n");
}

#[test]
fn a_provider_that_stays_busy_is_given_up_on_with_its_reason() {
    let (world, provider) = with_provider();
    let busy = Answer::Raw(529, vec![("retry-after", "0")], "Overloaded".into());
    provider.will(vec![busy; 20]);
    world.send("hi").fails_with("529: Overloaded");
    assert_eq!(provider.requests().len(), 11);
}

#[test]
fn a_provider_that_is_down_is_named() {
    let world = World::fake();
    // Bound but not listening, so that it refuses and nobody else can take it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    world
        .lnk("agent start --model openai/x")
        .env("OPENAI_API_KEY", KEY)
        .env("OPENAI_BASE_URL", url)
        .ok();
    let error = world.send("hi").fails();
    assert_has(&error, "no answer from OpenAI");
    assert_has(&error, "refused");
}
