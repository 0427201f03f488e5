//! What the harness and the user each learn of a call that fails.

use serde_json::json;

use super::{MODELS, in_every_api, request, times_told, turn_of};
use crate::chat::with_provider;
use crate::support::provider::KEY;
use crate::support::{Answer, assert_has, assert_lacks, eventually, read};

#[test]
fn a_complaint_about_the_request_reaches_the_harness_as_it_came() {
    in_every_api(|world, provider, _| {
        for status in [400, 413, 422] {
            let error =
                json!({"error": {"code": "unheard_of", "message": format!("Not so, {KEY}.")}});
            provider.will([Answer::Raw(status, vec![], error.to_string())]);
            world
                .send("hi")
                .fails_with(&format!("{status}: Not so, [key]."));
            let told = read(world.harness_path("last-reply"));
            assert!(told.starts_with(&status.to_string()), "{told}");
            assert_has(&told, &error.to_string().replace(KEY, "[key]"));
        }
        provider.will([Answer::FailsAtOnce(
            "context_length_exceeded",
            "Shorter, please",
        )]);
        world.send("hi").fails_with("Shorter, please");
        assert_has(
            &read(world.harness_path("last-reply")),
            "context_length_exceeded",
        );
    });
}

#[test]
fn a_harness_that_repairs_its_request_is_answered_in_the_same_turn() {
    in_every_api(|world, provider, model| {
        provider.will([Answer::Status(400, "Input is too big for requested model.")]);
        let bodies = ["Long.", "Short."].map(|text| request(model, &[], text));
        assert_eq!(turn_of(world, model, &bodies).ok(), "ended\n");
        assert_has(&provider.last().text(), "Short.");
    });
}

#[test]
fn what_the_harness_cannot_mend_is_told_only_to_the_user() {
    let (world, provider) = with_provider();
    let in_an_hour = vec![("retry-after", "3600")];
    for (answer, reason) in [
        (
            Answer::Status(400, "Your credit balance is too low"),
            "credit balance",
        ),
        (Answer::Status(404, "model: claude-test"), "404: model"),
        (
            Answer::Raw(429, in_an_hour, "Slow down".into()),
            "again in 60 minutes",
        ),
        (Answer::FailsMidway("Fell over"), "Fell over"),
        (Answer::BreaksOff, "broke off"),
    ] {
        provider.will([answer]);
        world.send("hi").fails_with(reason);
        let told = read(world.harness_path("last-reply"));
        assert_has(&told, "Link did not complete this request.");
        assert_lacks(&told, reason);
        assert_eq!(world.send("and now?").ok(), "Noted.\n");
    }
}

#[test]
fn a_call_that_is_answered_does_not_erase_the_refusal_of_one_beside_it() {
    let ((world, provider), model) = (with_provider(), MODELS[0]);
    world.lnk("agent start --model").arg(model).ok();
    provider.will([
        Answer::Stalled("Fine.".into()),
        Answer::Status(402, "Out of credit"),
    ]);
    let turn = crate::spending::in_parallel(&world, 2, &request(model, &[], "Go on.")).spawn();
    eventually("one has failed", || world.logs().contains("Out of credit"));
    provider.release();
    assert_has(&turn.fails(), "Out of credit");
}

#[test]
fn the_reason_that_openrouter_keeps_aside_is_told() {
    let (world, provider) = with_provider();
    world.lnk("agent start --model").arg(MODELS[2]).ok();
    let raw = json!({"error": {"message": "Tool names must differ"}}).to_string();
    let error = json!({"error": {"message": "Provider returned error", "metadata": {"raw": raw}}});
    provider.will([Answer::Raw(400, vec![], error.to_string())]);
    world
        .send("hi")
        .fails_with("Provider returned error: Tool names must differ");
}

#[test]
fn the_owner_is_told_when_a_call_outside_any_turn_is_refused() {
    let (world, provider) = with_provider();
    provider.will([Answer::Status(400, "No summaries today")]);
    let body = super::asking("Summarise.");
    super::call(&world, "POST /anthropic/v1/messages", "$LNK_TOKEN", &body);
    assert_eq!(times_told(&world, "No summaries today"), 1);
}

#[test]
fn an_answer_that_is_cut_off_or_declined_does_not_look_whole() {
    in_every_api(|world, provider, _| {
        provider.will([Answer::Cut("Half".into()), Answer::Refusal("Well".into())]);
        assert_has(
            &world.send("hi").ok(),
            "Half\n\n[Link: This answer was cut off",
        );
        assert_has(&world.send("hi").ok(), "Well\n\n[Link: The model declined");
        provider.will([Answer::Cut(String::new()), Answer::Refusal(String::new())]);
        world
            .send("hi")
            .fails_with("output limit before it wrote an answer");
        world.send("hi").fails_with("the model declined to answer");
        assert_eq!(world.send("hi").ok(), "Noted.\n");
    });
}
