//! Hermes and OpenClaw, on each API that they speak.

use super::{CODE, Chat, Life, summary};
use crate::support::provider::Request;
use crate::support::{Answer, assert_has};

const MESSAGES: &str = "anthropic/claude-sonnet-5-5";
const RESPONSES: &str = "openai/gpt-6-sol";
const CHAT: &str = "openrouter/anthropic/claude-sonnet-5";

fn hermes(model: &'static str) -> Life {
    Life {
        harness: "hermes",
        model,
        window: 64_000,
        asks_for_summary: None,
    }
}

fn openclaw(model: &'static str) -> Life {
    Life {
        harness: "openclaw",
        ..hermes(model)
    }
}

impl Chat {
    /// The conversation is read from the cache, and not only the system prompt before it.
    fn reads_its_cache(&self) {
        let requests = self.provider.requests();
        let [fresh, _, read, written] = requests[0].count;
        let most = requests.iter().map(|request| request.count[2]).max();
        let least = fresh + read + written + 2 * self.long_tokens();
        assert!(most > Some(least), "{most:?} tokens were read at most");
    }

    /// No call asks for a longer answer than Link allows, a summary's included.
    fn keeps_to_the_output_limit(&self) {
        let requests = self.provider.requests();
        let most = requests.iter().filter_map(Request::output_limit).max();
        assert_eq!(most, Some(self.model.window / 4));
    }

    /// The harness gets a provider's own words, repairs what it can, and is not put off by the rest.
    fn hears_complaints(&self) {
        (0..3).for_each(|_| self.say_much());
        let before = self.summaries_in_turn();
        self.provider.answers_by(move |request| {
            let (sent, newest) = (request.text(), request.newest_text());
            if !request.is_turns() {
                Some(Answer::Text(summary::of(&sent)))
            } else if newest.contains("One more?") && summary::count_in(&sent) <= before {
                Some(Answer::Status(
                    400,
                    "Input is too long for requested model.",
                ))
            } else if newest.contains("An odd one.") && !newest.contains("And now?") {
                Some(Answer::Status(400, "messages.3: an odd field"))
            } else {
                None
            }
        });
        assert_eq!(summary::code_in(&self.say("One more?").text()), Some(CODE));
        self.send("An odd one.").fails_with("an odd field");
        self.say("And now?");
    }

    /// Returns how many summaries the chat has had.
    fn compacts_when_asked(&self) -> u32 {
        (0..2).for_each(|_| self.say_much());
        let before = self.summaries_in_turn();
        let said = self.send("/compact").ok();
        let sent = self.say("What is left?").text();
        assert!(summary::count_in(&sent) > before, "no new summary is sent");
        assert_eq!(summary::code_in(&sent), Some(CODE));
        assert_has(&said, "ompacted");
        summary::count_in(&sent)
    }
}

fn lives_long(life: &Life) -> (Chat, u32) {
    let chat = life.is_long();
    chat.hears_complaints();
    let summaries = chat.compacts_when_asked();
    chat.reads_its_cache();
    chat.keeps_to_the_output_limit();
    (chat, summaries)
}

fn hermes_lives_long(model: &'static str) {
    let (chat, summaries) = lives_long(&hermes(model));
    chat.world.lnk("agent restart").ok();
    let sent = chat.say("Was that kept?").text();
    assert_eq!(summary::count_in(&sent), summaries);

    (0..3).for_each(|_| chat.say_much());
    let before = chat.say("Is it all there?").text();
    let refusal = Answer::Status(400, "No summaries today.");
    (chat.provider).answers_by(move |request| (!request.is_turns()).then(|| refusal.clone()));
    let said = chat.send("/compact").output();
    let said = [said.stdout, said.stderr].concat();
    assert_has(&String::from_utf8_lossy(&said), "No summaries today.");
    let pages = |text: &str| text.matches(" of my diary.").count();
    assert_eq!(pages(&chat.say("Is it still?").text()), pages(&before));
}

#[test]
#[ignore = "takes a minute"]
fn hermes_lives_long_on_messages() {
    hermes_lives_long(MESSAGES);
}

#[test]
#[ignore = "takes a minute"]
fn hermes_lives_long_on_responses() {
    hermes_lives_long(RESPONSES);
}

#[test]
#[ignore = "takes a minute"]
fn hermes_lives_long_on_chat() {
    hermes_lives_long(CHAT);
}

#[test]
#[ignore = "takes half a minute"]
fn hermes_has_bad_days_on_messages() {
    hermes(MESSAGES).has_bad_days();
}

#[test]
#[ignore = "takes half a minute"]
fn hermes_has_bad_days_on_chat() {
    hermes(CHAT).has_bad_days();
}

#[test]
#[ignore = "takes three minutes"]
fn openclaw_lives_long_on_messages() {
    lives_long(&openclaw(MESSAGES));
}

#[test]
#[ignore = "takes three minutes"]
fn openclaw_lives_long_on_responses() {
    lives_long(&openclaw(RESPONSES));
}

#[test]
#[ignore = "takes three minutes"]
fn openclaw_lives_long_on_chat() {
    lives_long(&openclaw(CHAT));
}

#[test]
#[ignore = "takes two minutes"]
fn openclaw_has_bad_days() {
    openclaw(MESSAGES).has_bad_days();
}

#[test]
fn hermes_sends_the_summary_that_it_was_asked_for() {
    for model in [MESSAGES, RESPONSES] {
        let chat = hermes(model).begin();
        (0..3).for_each(|_| chat.say_much());
        chat.compacts_when_asked();
    }
}
