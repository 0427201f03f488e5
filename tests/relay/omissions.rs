//! A chat goes on though its harness replays a part that the provider refuses.

use serde_json::{Value, json};

use super::{MODELS, in_every_api, request, turn_of};
use crate::chat::with_provider;
use crate::support::{Answer, assert_has, assert_lacks, read};

/// A PNG of one pixel.
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn with_picture(model: &str, text: &str) -> [Value; 1] {
    let url = format!("data:image/png;base64,{PIXEL}");
    let picture = match model.split_once('/').unwrap().0 {
        "anthropic" => {
            json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}})
        }
        "openai" => json!({"type": "input_image", "image_url": url}),
        _ => json!({"type": "image_url", "image_url": {"url": url}}),
    };
    [request(model, &[picture], text)]
}

#[test]
fn a_picture_that_the_model_does_not_take_is_left_out_and_the_owner_is_told_once() {
    in_every_api(|world, provider, model| {
        let refusal = || Answer::Status(404, "No endpoints found that support image input");
        provider.will([refusal()]);
        let answer = turn_of(world, model, &with_picture(model, "Look.")).ok();
        assert_has(&answer, "goes on without the pictures");
        assert_has(&answer, "support image input");

        let calls = provider.requests().len();
        assert_eq!(
            turn_of(world, model, &with_picture(model, "Well?")).ok(),
            "ended\n"
        );
        assert_eq!(provider.requests().len(), calls + 1);
        assert_lacks(&provider.last().text(), PIXEL);
        assert_has(&provider.last().text(), "An attachment was here");

        world.lnk("agent restart").ok();
        provider.will([refusal()]);
        assert_eq!(
            turn_of(world, model, &with_picture(model, "Still?")).ok(),
            "ended\n"
        );
    });
}

#[test]
fn after_any_other_complaint_the_harness_has_one_chance_to_mend_the_picture() {
    let ((world, provider), model) = (with_provider(), MODELS[0]);
    world.lnk("agent start --model").arg(model).ok();
    provider.will(vec![Answer::Status(400, "image exceeds 5 MB maximum"); 2]);
    turn_of(&world, model, &with_picture(model, "Look.")).fails_with("exceeds 5 MB");
    assert_has(&read(world.path("Home/replies")), "exceeds 5 MB");

    world.lnk("agent restart").ok();
    let answer = turn_of(&world, model, &with_picture(model, "Well?")).ok();
    assert_has(&answer, "goes on without the pictures");
    assert_lacks(&provider.last().text(), PIXEL);
}

#[test]
fn a_picture_that_was_not_the_cause_stays() {
    let ((world, provider), model) = (with_provider(), MODELS[0]);
    world.lnk("agent start --model").arg(model).ok();
    provider.will(vec![Answer::Status(400, "Unknown effort"); 3]);
    for _ in 0..2 {
        turn_of(&world, model, &with_picture(model, "Look.")).fails_with("Unknown effort");
    }
    assert_eq!(
        turn_of(&world, model, &with_picture(model, "Look.")).ok(),
        "ended\n"
    );
    assert_has(&provider.last().text(), PIXEL);
}

#[test]
fn thinking_that_is_bound_to_an_older_prompt_is_left_out() {
    let ((world, provider), model) = (with_provider(), MODELS[0]);
    world.lnk("agent start --model").arg(model).ok();
    let mut body = request(model, &[], "And now?");
    let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "b2xk"});
    body["messages"] = json!([
        {"role": "user", "content": "Remember this."},
        {"role": "assistant", "content": [thought, {"type": "text", "text": "I will."}]},
        body["messages"][0],
    ]);
    provider.will([Answer::Status(
        400,
        "Invalid `signature` in `thinking` block",
    )]);
    assert_eq!(
        turn_of(&world, model, &[body.clone(), body]).ok(),
        "ended\n"
    );
    let sent = Vec::from_iter(
        provider
            .requests()
            .iter()
            .map(|it| it.text().contains("b2xk")),
    );
    assert_eq!(sent, [true, false, false]);
    assert_has(&provider.last().text(), "I will.");
}
