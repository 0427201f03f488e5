//! Phone chats, on the fake harness. Every service passes the same conformance suite; what is
//! particular to one has a module of its own.

mod bridge;
mod clients;
mod conformance;
mod connect;
pub mod fakes;
mod forwards;
mod journey;
mod kills;
mod native;
mod one_thought;
mod particular;
mod schema;

use self::fakes::{Phone, Service};
use crate::support::{Provider, World};

macro_rules! conformance {
    ($($module:ident: $service:ident),*) => {$(
        mod $module {
            conformance!($service =>
                conformance::a_code_pairs_once,
                conformance::only_the_owner_is_heard_and_only_where_allowed,
                conformance::answers_are_formatted_split_and_harmless,
                conformance::an_answer_outlasts_trouble,
                conformance::an_outage_and_a_stop_are_caught_up_on,
                conformance::files_go_both_ways,
                conformance::the_token_stays_outside_and_a_dead_one_shows,
                schema::every_field_is_read_or_answered_with_why_not,
                one_thought::an_album_is_one_turn_and_a_reply_carries_what_it_answers,
                one_thought::a_waiting_message_can_be_edited_or_deleted,
                #[ignore = "waits as long as the service's limits ask; .ci/run runs it"]
                native::a_long_turn_shows_its_text_and_its_answer_comes_whole,
                #[ignore = "waits out a file's retries; .ci/run runs it"]
                native::media_go_as_such_and_no_file_holds_up_the_chat,
                #[ignore = "takes half a minute; .ci/run runs it"]
                kills::two_hundred_messages_survive_twenty_kills
            );
        }
    )*};
    ($service:ident => $($(#[$slow:meta])? $suite:ident::$test:ident),*) => {$(
        #[test]
        $(#[$slow])?
        fn $test() {
            super::$suite::$test(super::Service::$service);
        }
    )*};
}

conformance!(telegram: Telegram, slack: Slack, discord: Discord, signal: Signal);

/// A running agent that is connected to `service`.
fn online(service: Service) -> (World, Phone) {
    let mut world = World::fake();
    let phone = Phone::connected(service, &mut world);
    world.lnk("agent start").ok();
    phone.wait_until(&world, "connected");
    (world, phone)
}

/// The same, with a model.
fn with_model(service: Service) -> (World, Phone, Provider) {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    let phone = Phone::connected(service, &mut world);
    world
        .lnk("agent start --model anthropic/claude-made-up")
        .ok();
    phone.wait_until(&world, "connected");
    (world, phone, provider)
}

/// What the owner has said in a chat, as the journal has it.
fn messages(world: &World, chat: &str) -> Vec<String> {
    let turns = world.turns(chat);
    turns
        .iter()
        .filter_map(|turn| turn["message"].as_str())
        .map(String::from)
        .collect()
}
