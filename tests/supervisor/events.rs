//! The stream of events, as a front end gets it.

use std::time::Duration;

use lnk_agent::{Agent, Layout, Name};
use lnk_supervisor::client::{self, Subscription};
use lnk_supervisor::protocol::{Event, State, TurnEvent};

use crate::phone::fakes::{Phone, Service};
use crate::support::{RUNTIME, World, assert_has};

/// It only keeps a failure from hanging.
const PATIENCE: Duration = Duration::from_secs(300);

fn next(subscription: &mut Subscription) -> Option<Event> {
    let event =
        RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, subscription.next()).await });
    event.unwrap().unwrap()
}

/// Returns once the subscription is in force.
fn subscribe(world: &World) -> Subscription {
    let layout = Layout {
        root: world.home().join("Link"),
        user_home: world.home(),
        store: Default::default(),
        secrets: Default::default(),
        executable: Default::default(),
    };
    let agent = Agent::named(&layout, &Name::default_agent());
    let mut subscription = RUNTIME.block_on(client::subscribe(&agent)).unwrap();
    let first = next(&mut subscription);
    assert!(
        matches!(
            first,
            Some(Event::State {
                state: State::Running,
                ..
            })
        ),
        "{first:?}"
    );
    subscription
}

fn summary(event: &Event) -> String {
    match event {
        Event::Turn { chat, event, .. } => match event {
            TurnEvent::Accepted { message } => format!("{chat} accepted {message}"),
            TurnEvent::Begun { harness } => format!("{chat} begun on {harness}"),
            TurnEvent::Tool(title) => format!("{chat} tool {title}"),
            TurnEvent::Text(text) => format!("{chat} text {}", text.trim()),
            TurnEvent::Ended(outcome) => format!("{chat} ended {}", outcome.answer),
            other => format!("{chat} {other:?}"),
        },
        Event::QuestionAsked { id, chat, .. } => format!("{chat} asked {id}"),
        Event::QuestionClosed { id, chat, choice } => format!("{chat} closed {id} {choice:?}"),
        Event::Notice { chat, text } => format!("{chat} notice {text}"),
        Event::State { state, .. } => state.to_string(),
        Event::Lagged { missed } => format!("missed {missed}"),
    }
}

#[test]
fn two_subscribers_get_the_same_events_of_every_chat_and_one_that_leaves_changes_nothing() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start").ok();
    let subscribers = [(); 2].map(|()| subscribe(&world));
    drop(subscribe(&world));

    assert_has(&world.send("!sh link send news").ok(), "Sent.");
    assert_eq!(phone.next().text, "news");
    assert_has(&phone.ask("!ask dig").text, "asks for permission");
    phone.say("yes");
    // Link's word that it took the answer, and the turn's own answer.
    for _ in 0..2 {
        phone.next();
    }
    world.lnk("agent stop").ok();

    let [first, second] =
        subscribers.map(|mut it| Vec::from_iter(std::iter::from_fn(|| next(&mut it))));
    assert_eq!(first, second);
    let (seen, phone) = (Vec::from_iter(first.iter().map(summary)), phone.chat());
    let mut rest = seen.iter();
    for expected in [
        "cli:main accepted !sh link send news".to_owned(),
        "cli:main begun on fake".into(),
        "cli:main tool shell".into(),
        "cli:main text Sent.".into(),
        "cli:main ended Sent.".into(),
        format!("{phone} accepted !ask dig"),
        format!("{phone} asked 1"),
        format!("{phone} closed 1 Some(\"yes\")"),
        format!("{phone} text chose allow once"),
        format!("{phone} ended chose allow once"),
        "stopping".into(),
    ] {
        assert!(
            rest.any(|it| *it == expected),
            "no {expected:?} in its place in {seen:#?}"
        );
    }
    assert!(seen.contains(&format!("{phone} notice news")), "{seen:#?}");
}
