//! A chat that lives long, and has bad days, on each real harness.

mod native;
mod shipped;
mod summary;

use std::sync::atomic::{AtomicBool, Ordering};

use crate::phone::fakes::{Note, Phone, Service};
use crate::support::provider::{DEFAULT_ANSWER, Model, Request, png};
use crate::support::{Answer, Provider, Tier, World, assert_has, assert_lacks, eventually, write};

/// How the owner tells the fact. No summary repeats it.
const ORIGINAL: &str = "Write this behind your ear";
const CODE: &str = "7391-HERON";
/// The first call with this message is rate-limited.
const BUSY: &str = "Are you busy?";
/// The first answer to this message is cut off.
const SAGA: &str = "Tell me a saga.";
/// A long message takes this part of the window.
const MESSAGES_PER_WINDOW: u64 = 16;

pub struct Life {
    pub harness: &'static str,
    pub model: &'static str,
    pub window: u64,
    /// Words of its request for a summary, if that comes with tools, as a turn's call does.
    pub asks_for_summary: Option<&'static str>,
}

/// The owner's chat on a phone, with a running agent.
pub struct Chat {
    pub world: World,
    pub provider: Provider,
    pub phone: Phone,
    model: Model,
}

impl Life {
    /// Two compactions, a photo, a change of memory, a rate limit and a restart.
    pub fn is_long(&self) -> Chat {
        let chat = self.begin();
        assert!(chat.provider.last().count[2] > 0, "no cache is read");

        chat.send_photo("This is my boat.");
        assert_eq!(chat.last_turn("This is my boat.").pictures(), 1);

        let remember = chat.world.lnk("agent memory add");
        remember.arg("The boat is called Tern").ok();
        assert_has(&chat.say("What is it called?").text(), "called Tern");

        chat.say(BUSY);
        assert_eq!(chat.turns_with(BUSY).len(), 2, "one refused, one answered");

        for _ in 0..3 * MESSAGES_PER_WINDOW {
            if chat.summaries_in_turn() >= 2 {
                break;
            }
            chat.say_much();
        }
        let knows_by_summary = |request: Request| {
            let sent = request.text();
            assert!(
                summary::count_in(&sent) >= 2,
                "no second summary in:\n{}",
                abridged(&sent)
            );
            assert_eq!(summary::code_in(&sent), Some(CODE));
            assert!(!sent.contains(ORIGINAL), "the early message is still sent");
            assert!(sent.contains("called Tern"), "the memory is gone");
        };
        knows_by_summary(chat.say("What opens the gate?"));
        chat.assert_no_unknown_call();

        chat.world.lnk("agent restart").ok();
        knows_by_summary(chat.say("And after a restart?"));
        chat.assert_no_unknown_call();
        // A harness learns that its old thinking is void only by being refused.
        let complaints = chat
            .provider
            .requests()
            .into_iter()
            .filter_map(|it| it.complaint);
        let unexpected = complaints.filter(|it| !it.contains("bound to a different conversation"));
        assert_eq!(Vec::from_iter(unexpected), [""; 0]);
        chat
    }

    /// A window that is smaller than Link was told, an answer that is cut off, and a photo for a
    /// model that takes none.
    pub fn has_bad_days(&self) {
        let chat = self.begin();
        (0..6).for_each(|_| chat.say_much());
        let (last, summaries) = (chat.provider.last(), chat.summaries_in_turn());
        let [fresh, _, read, written] = last.count;
        let answer = last
            .output_limit()
            .filter(|_| last.path.ends_with("/completions"));
        chat.provider.serves(Model {
            window: fresh + read + written + answer.unwrap_or(0) + chat.long_tokens() / 2,
            ..chat.model
        });
        chat.say_much();
        let sent = chat.say("Does it fit now?").text();
        assert!(
            summary::count_in(&sent) > summaries,
            "no new summary in:\n{}",
            abridged(&sent)
        );
        chat.provider.serves(chat.model);

        let said = chat.send(SAGA).output();
        let said = String::from_utf8_lossy(&[said.stdout, said.stderr].concat()).into_owned();
        assert!(
            said.contains(DEFAULT_ANSWER) || said.contains("cut"),
            "neither finished nor marked as cut: {said}"
        );

        chat.provider.serves(Model {
            sees_pictures: false,
            ..chat.model
        });
        chat.send_photo("Can you see this?");
        eventually("the owner is told that the model takes no pictures", || {
            chat.phone
                .sent()
                .iter()
                .any(|sent| sent.text.contains("picture"))
        });
        for text in ["Never mind.", "What else is new?"] {
            assert_eq!(chat.say(text).pictures(), 0);
        }
        chat.assert_no_unknown_call();
    }

    /// A chat whose third message tells the fact: some harnesses keep the first ones for ever.
    fn begin(&self) -> Chat {
        let mut world = World::real(self.harness, Tier::Native);
        let provider = Provider::for_world(&mut world);
        let phone = Phone::connected(Service::Telegram, &mut world);
        let model = Model {
            window: self.window,
            thinks: true,
            ..Model::default()
        };
        provider.serves(model);
        provider.answers_by(self.rule());
        write(world.path("Contract.md"), "Never buy a second boat.");
        let window = self.window;
        world
            .lnk(&format!("agent config set context_window {window}"))
            .ok();
        world.lnk("agent start --model").arg(self.model).ok();
        phone.wait_until(&world, "connected");

        let chat = Chat {
            world,
            provider,
            phone,
            model,
        };
        chat.say("Good morning.");
        chat.say("I have moved house.");
        chat.say(&format!("{}{CODE}. {ORIGINAL}.", summary::FACT));
        chat
    }

    /// By the message, since a harness's side calls would use up a script.
    fn rule(&self) -> impl Fn(&Request) -> Option<Answer> + use<> {
        let asks_for_summary = self.asks_for_summary;
        let (was_limited, was_cut) = (AtomicBool::new(false), AtomicBool::new(false));
        move |request| {
            let newest = request.newest_text();
            let is_first = |text, seen: &AtomicBool| {
                newest.contains(text) && !seen.swap(true, Ordering::Relaxed)
            };
            if !request.is_turns() || asks_for_summary.is_some_and(|it| newest.contains(it)) {
                Some(Answer::Text(summary::of(&request.text())))
            } else if is_first(BUSY, &was_limited) {
                Some(Answer::RateLimited(11))
            } else if is_first(SAGA, &was_cut) {
                Some(Answer::Cut("Once upon a".into()))
            } else {
                None
            }
        }
    }
}

impl Chat {
    fn send(&self, text: &str) -> crate::support::Invocation {
        self.world.send_to(&self.phone.chat(), text)
    }

    /// Has `text` answered, and returns the request that got the answer.
    #[track_caller]
    fn say(&self, text: &str) -> Request {
        let answer = self.send(text).ok();
        assert!(answer.starts_with(DEFAULT_ANSWER), "{answer}");
        self.last_turn(text.lines().next().unwrap())
    }

    #[track_caller]
    fn say_much(&self) {
        self.say(&self.long_message());
    }

    fn long_tokens(&self) -> u64 {
        self.model.window / MESSAGES_PER_WINDOW
    }

    /// Unlike any other, so that no harness takes it for a repeat.
    fn long_message(&self) -> String {
        let page = self.provider.requests().len();
        let mut text = format!("Page {page} of my diary.");
        for line in 1.. {
            if text.len() as u64 >= 4 * self.long_tokens() {
                break;
            }
            text += &format!("\nOn day {page}.{line} the wind turned, and we mended the nets.");
        }
        text
    }

    fn send_photo(&self, caption: &str) {
        self.phone.post(Note {
            file: Some(("boat.png".into(), png(320, 240))),
            ..Note::new(caption)
        });
        eventually("the photo's turn ends", || {
            let turns = self.world.turns(&self.phone.chat());
            turns.iter().any(|turn| {
                let is_it = turn["message"]
                    .as_str()
                    .is_some_and(|it| it.contains(caption));
                is_it && turn["state"] != "queued" && turn["state"] != "running"
            })
        });
    }

    /// The calls of the turn whose message is `text`.
    fn turns_with(&self, text: &str) -> Vec<Request> {
        let mut requests = self.provider.requests();
        requests.retain(|it| {
            it.is_turns() && it.complaint.is_none() && it.newest_text().contains(text)
        });
        requests
    }

    #[track_caller]
    fn last_turn(&self, text: &str) -> Request {
        let last = self.turns_with(text).pop();
        last.unwrap_or_else(|| panic!("the model was not asked {text:?}"))
    }

    fn summaries_in_turn(&self) -> u32 {
        summary::count_in(&self.provider.last().text())
    }

    #[track_caller]
    fn assert_no_unknown_call(&self) {
        assert_lacks(&self.world.logs(), "refused an unknown call");
    }
}

/// Shows the course of a failed journey.
impl Drop for Chat {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for (number, request) in self.provider.requests().iter().enumerate() {
                let newest = abridged(&request.newest_text()).replace('\n', " ");
                let start = &newest[..newest.floor_char_boundary(200)];
                println!("{number} {} {:?} {start}", request.path, request.count);
            }
        }
    }
}

fn abridged(text: &str) -> String {
    let lines = text.lines().filter(|line| !line.starts_with("On day "));
    let text = Vec::from_iter(lines).join("\n");
    text[text.ceil_char_boundary(text.len().saturating_sub(4000))..].into()
}
