//! Background work, the harness's own questions, and what a chat is told outside its turns.

mod journeys;

use serde_json::{Value, json};

use crate::phone::fakes::{Note, Phone, Place, Service};
use crate::sleep::wait_for;
use crate::support::terminal::Terminal;
use crate::support::{Answer, Provider, World, assert_has, assert_lacks, eventually, write};

/// An agent with a phone and a model.
struct Scene {
    world: World,
    provider: Provider,
    phone: Phone,
}

impl Scene {
    fn start(mut world: World, model: &str) -> Self {
        let provider = Provider::for_world(&mut world);
        let phone = Phone::connected(Service::Telegram, &mut world);
        world.lnk("agent start --model").arg(model).ok();
        Self {
            world,
            provider,
            phone,
        }
    }

    fn fake() -> Self {
        Self::start(World::fake(), "anthropic/claude-sonnet-5")
    }

    /// How many of the bot's messages hold `text`.
    fn times_heard(&self, text: &str) -> usize {
        let sent = self.phone.sent();
        sent.iter().filter(|it| it.text.contains(text)).count()
    }

    #[track_caller]
    fn hears(&self, text: &str) {
        eventually(&format!("the phone gets {text:?}"), || {
            self.times_heard(text) > 0
        });
    }

    /// Says something in the direct chat, and waits for one more message that holds `answer`.
    #[track_caller]
    fn exchange(&self, text: &str, answer: &str) {
        let before = self.times_heard(answer);
        self.phone.say(text);
        eventually(&format!("{text:?} is answered with {answer:?}"), || {
            self.times_heard(answer) > before
        });
    }

    /// Link's answer to `/status` in the direct chat, asked from a terminal.
    fn status(&self) -> String {
        self.world.send_to(&self.phone.chat(), "/status").ok()
    }

    #[track_caller]
    fn wait_until_idle(&self) {
        eventually("nothing runs in the chat", || {
            let status = self.status();
            status.contains("with 0 messages") && !status.contains("In the background")
        });
    }

    /// Checks that every call so far is on the direct chat's bill.
    #[track_caller]
    fn assert_all_charged_to_chat(&self) {
        let usage = self.world.lnk("agent usage").json();
        let chats = usage["chats"].as_array().unwrap().iter();
        assert_eq!(
            Vec::from_iter(chats.map(|it| &it["chat"])),
            [&json!(self.phone.chat())]
        );
    }

    fn let_finish(&self, task: &str) {
        write(self.world.path("Home").join(task), "");
    }
}

#[test]
fn a_task_reports_once_to_its_chat_is_charged_to_it_and_keeps_the_agent_awake() {
    let scene = Scene::fake();
    let Scene {
        world, provider, ..
    } = &scene;
    world.lnk("agent config set sleep_after 1s").ok();
    scene.exchange(
        "!report count the hives",
        "working on this in the background",
    );
    assert_has(&scene.status(), "In the background: `count the hives`");
    assert_lacks(&world.send("/status").ok(), "hives");
    // Long enough to have fallen asleep.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    provider.will(["Seven hives.".into()]);
    scene.let_finish("count the hives");
    scene.hears("Seven hives.");

    wait_for(world, "asleep");
    scene.exchange("!wake weigh the honey", "working on this in the background");
    provider.will(["9 kg".into(), "It weighs nine kilos.".into()]);
    scene.let_finish("weigh the honey");
    scene.hears("It weighs nine kilos.");
    assert_has(&provider.last().newest_text(), "9 kg");
    wait_for(world, "asleep");
    let heard = ["Seven hives.", "9 kg", "nine kilos", "cut off"].map(|it| scene.times_heard(it));
    assert_eq!(heard, [1, 0, 1, 0]);
    scene.assert_all_charged_to_chat();
}

#[test]
fn stop_ends_a_task_and_one_that_is_cut_off_is_told_of_once() {
    let scene = Scene::fake();
    let Scene {
        world, provider, ..
    } = &scene;
    scene.exchange("!report count the hives", "in the background");
    scene.exchange("!report be a stubborn one", "in the background");
    scene.exchange("/stop", "2 background tasks");
    provider.will(["I went on anyway.".into()]);
    scene.let_finish("be a stubborn one");
    scene.wait_until_idle();
    assert_eq!(
        (scene.times_heard("anyway"), scene.times_heard("cut off")),
        (0, 0)
    );

    let ends: [(&str, &dyn Fn()); 3] = [
        ("restarted", &|| drop(world.send("/restart").ok())),
        ("switched", &|| drop(world.switch("other").ok())),
        ("killed", &|| {
            eventually("it is on record", || world.path(".lnk/tasks.json").exists());
            world.kill_supervisor();
            world.lnk("agent start").ok();
        }),
    ];
    for (task, end) in ends {
        scene.exchange(&format!("!report {task}"), "in the background");
        end();
        scene.hears(task);
    }
    world.lnk("agent restart").ok();
    scene.exchange("/help", "/status");
    assert_eq!(scene.times_heard("was cut off"), 3);
}

#[test]
fn a_stopped_task_stays_unheard_after_the_next_message_and_is_not_a_later_turns_result() {
    let scene = Scene::fake();
    let Scene {
        world, provider, ..
    } = &scene;
    scene.exchange("!wake a stubborn one", "in the background");
    scene.exchange("!report a stubborn server", "in the background");
    scene.exchange("/stop", "2 background tasks");
    scene.exchange("hello", "Noted.");
    scene.let_finish("a stubborn one");
    eventually("the task has ended", || {
        !scene.status().contains("a stubborn one")
    });
    scene.exchange("thanks", "Noted.");
    assert_lacks(&provider.last().text(), "news of your background work");

    scene.exchange("!report count the hives", "in the background");
    provider.will(["Seven hives.".into()]);
    scene.let_finish("count the hives");
    scene.hears("Seven hives.");

    world.send("!report serve the site").ok();
    world.send("!silent").fails_with("no answer came");
}

#[test]
fn a_later_turn_does_not_redirect_a_tasks_result() {
    let scene = Scene::fake();
    let Scene {
        world,
        provider,
        phone,
    } = &scene;
    world.send("!report count the hives").ok();
    world
        .lnk("agent chat send hello --to")
        .arg(phone.chat())
        .ok();
    provider.will(["Seven hives.".into()]);
    scene.let_finish("count the hives");
    eventually("the terminal's chat has the result", || {
        world.turns("cli:main").last().unwrap()["answer"] == "Seven hives."
    });
    assert_eq!(scene.times_heard("Seven hives."), 0);
}

#[test]
fn a_terminal_is_shown_a_result_at_its_next_message() {
    let Scene {
        world, provider, ..
    } = &Scene::fake();
    world.send("!wake weigh the honey").ok();
    provider.will(["9 kg".into(), "It weighs nine kilos.".into()]);
    write(world.path("Home/weigh the honey"), "");
    eventually("the result is stored", || {
        world.turns("cli:main").last().unwrap()["answer"] == "It weighs nine kilos."
    });
    let shown = world.send("hi").output().stderr;
    assert_has(&String::from_utf8_lossy(&shown), "It weighs nine kilos.");
}

#[test]
fn a_form_is_asked_field_by_field_and_declined_where_nobody_can_answer() {
    let scene = Scene::fake();
    let options = json!([{"const": "r", "title": "Red", "description": "warm"}, {"const": "b", "title": "Blue"}]);
    let form = json!({"message": "About the shed.", "requestedSchema": {"properties": {
        "walls": {"type": "string", "title": "Walls?", "oneOf": options},
        "walls other": {"type": "string"},
        "trim": {"type": "array", "title": "Trim?", "items": {"anyOf": options}},
        "doors": {"type": "integer", "title": "Doors?"},
    }}});
    scene.exchange(&format!("!form {form}"), "Walls?");
    let asked = scene.phone.sent().pop().unwrap().text;
    for part in [
        "About the shed.",
        "Red: warm",
        "own words",
        "1 for Red, or 2 for Blue",
    ] {
        assert_has(&asked, part);
    }
    scene.exchange("Green, I think", "Trim?");
    scene.exchange("blue, 1", "Doors?");
    scene.exchange("2", "accept");
    let turns = scene.world.turns(&scene.phone.chat());
    let reply: Value = serde_json::from_str(turns[0]["answer"].as_str().unwrap()).unwrap();
    assert_eq!(
        reply["content"],
        json!({"walls other": "Green, I think", "trim": ["r", "b"], "doors": 2})
    );

    assert_has(&scene.world.send(&format!("!form {form}")).ok(), "decline");

    let terminal = Terminal::run(scene.world.send(&format!("!form {form}")));
    terminal.wait_for("Walls?");
    terminal.type_line("/status");
    terminal.wait_for("This chat: cli:main");
    terminal.type_line("Red");
    terminal.wait_for("Trim?");
    terminal.type_line("/stop");
    eventually("the turn is cancelled", || {
        let turns = scene.world.turns("cli:main");
        turns.iter().any(|turn| turn["state"] == "cancelled")
    });
}

#[test]
fn what_a_schedule_or_a_script_sent_is_known_in_that_chats_next_turn_only() {
    let scene = Scene::fake();
    let Scene {
        world,
        provider,
        phone,
    } = &scene;
    world.lnk("agent schedule add news --every 24h Brief.").ok();
    provider.will([
        "First rain, then a swarm.".into(),
        "The backup failed.".into(),
    ]);
    world.lnk("agent schedule run news").ok();
    world
        .lnk("agent chat send Check. --to")
        .arg(phone.chat())
        .ok();
    scene.hears("The backup failed.");
    scene.exchange("more on the second", "Noted.");
    assert_has(&provider.last().newest_text(), "then a swarm");
    assert_has(&provider.last().newest_text(), "The backup failed.");
    scene.exchange("thanks", "Noted.");
    assert_eq!(provider.last().text().matches("then a swarm").count(), 1);

    let calls = provider.requests().len();
    world
        .lnk("agent chat send Check. --to telegram:7")
        .fails_with("telegram:7 is neither");
    for command in ["chat send Check.", "schedule add far --every 1h Check."] {
        let to = |chat: &str| world.lnk(&format!("agent {command} --to {chat}"));
        to("telegram").fails_with("as in telegram:42");
        to("42").fails_with("as in telegram:42");
    }
    let add = world.lnk("agent schedule add far --every 1h Check. --to telegram:7");
    assert_has(
        &String::from_utf8_lossy(&add.output().stderr),
        "cannot reach telegram:7",
    );
    assert_eq!(provider.requests().len(), calls);
}

#[test]
fn link_send_reaches_the_group_whose_turn_runs_it() {
    let Scene { world, phone, .. } = &Scene::fake();
    phone
        .connect(world)
        .arg(format!("--group={}", phone.facts.group))
        .arg("--yes")
        .ok();
    phone.post(Note {
        place: Place::Group,
        mentions_bot: true,
        ..Note::new("!sh link send Halfway.")
    });
    let sent = phone.next();
    assert_eq!((sent.text.as_str(), sent.place), ("Halfway.", Place::Group));
    phone.next();
    world.send("!sh link send Private.").ok();
    assert_eq!(phone.next().place, Place::Direct);

    phone.post(Note {
        place: Place::Group,
        mentions_bot: true,
        ..Note::new("!sh sleep 0.2; touch link begun; until [ -e ended ]; do sleep 0.1; done")
    });
    eventually("the group's turn is in its tool call", || {
        world.path("Home/begun").exists()
    });
    world.exec("link send Secret.").ok();
    let secret = || phone.sent().into_iter().find(|it| it.text == "Secret.");
    eventually("the message is sent", || secret().is_some());
    assert_eq!(secret().unwrap().place, Place::Direct);
    write(world.path("Home/ended"), "");
}

#[test]
fn a_search_outside_any_turn_is_charged_to_the_only_chat_with_a_task() {
    let scene = Scene::start(World::fake(), "anthropic/claude-sonnet-4-6");
    scene.exchange("!report count the hives", "in the background");
    scene.provider.answers_by(|_| {
        let hit = json!({"type": "web_search_result", "url": "https://example.org/hives", "title": "Hives"});
        let answer = json!({
            "type": "message",
            "content": [
                {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [hit]},
                {"type": "text", "text": "Bees live in hives."},
            ],
            "usage": {"input_tokens": 1000, "output_tokens": 100},
        });
        let headers = vec![("content-type", "application/json")];
        Some(Answer::Raw(200, headers, answer.to_string()))
    });
    scene.world.exec("link web search hives").ok();
    scene.assert_all_charged_to_chat();
}
