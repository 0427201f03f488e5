//! What people send beside plain text, on the real harnesses.

use serde_json::json;

use super::fakes::{Note, Phone, Quirk, Service, Who};
use super::one_thought::photos;
use crate::support::{Answer, Provider, Tier, World, assert_has, eventually, write};

#[test]
#[ignore = "starts both real harnesses; .ci/run --all runs it"]
fn albums_rich_text_replies_and_drafts_work_on_openclaw_and_hermes() {
    for harness in ["openclaw", "hermes"] {
        let mut world = World::real(harness, Tier::Native);
        let provider = Provider::for_world(&mut world);
        let phone = Phone::connected(Service::Telegram, &mut world);
        world
            .lnk("agent start --model anthropic/claude-sonnet-4-6")
            .ok();
        let last = || {
            provider
                .requests()
                .into_iter()
                .rfind(|it| it.is_turns())
                .unwrap()
        };

        phone.post_album(Note::new("Compare these three."), &photos());
        assert_eq!(phone.next().text, "Noted.");
        assert_eq!(last().pictures(), 3, "{harness}");
        assert_eq!(world.turns(&phone.chat()).len(), 1);

        let blocks = json!([{"type": "heading", "size": 1, "text": "Only rich text"}]);
        let fields = json!({"rich_message": {"blocks": blocks}});
        phone.post(Note {
            fields,
            ..Note::default()
        });
        phone.next();
        assert_has(&last().newest_text(), "# Only rich text");

        let briefing = Note {
            from: Who::Bot,
            ..Note::new("1. Rain.\n2. The rent is due.")
        };
        let replies_to = Some(phone.board.post(briefing));
        provider.answers_by(|request| {
            let is_asked = request.is_turns() && request.newest_text().contains("More on point 2");
            is_asked.then(|| {
                Answer::Held("It is due on Friday. Pay it by noon.\n\nSEND-FILE: bill.txt".into())
            })
        });
        write(world.path("Home/bill.txt"), "the bill");
        phone.board.behave(Quirk::NoFiles);
        phone.post(Note {
            replies_to,
            ..Note::new("More on point 2")
        });
        eventually("a draft shows the answer", || {
            let mut texts = phone.drafts().into_iter().flat_map(|draft| draft.texts);
            texts.any(|text| text.contains("It is due"))
        });
        assert_has(&last().newest_text(), "> 2. The rent is due.");
        provider.release();
        assert_eq!(phone.next().text, "It is due on Friday. Pay it by noon.");
        assert_has(&phone.next().text, "Link could not send bill.txt");
        assert_eq!(phone.ask("Still there?").text, "Noted.");
    }
}
