//! Phone chats, on the fake harness. Every service passes the same conformance suite; what is
//! particular to one has a module of its own.

mod bridge;
mod clients;
mod conformance;
mod connect;
pub mod fakes;
mod forwards;
mod kills;
mod particular;

use self::fakes::{Phone, Service};
use crate::support::World;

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
                kills::two_hundred_messages_survive_twenty_kills
            );
        }
    )*};
    ($service:ident => $($suite:ident::$test:ident),*) => {$(
        #[test]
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

/// What the owner has said in a chat, as the journal has it.
fn messages(world: &World, chat: &str) -> Vec<String> {
    let turns = world.turns(chat);
    turns
        .iter()
        .filter_map(|turn| turn["message"].as_str())
        .map(String::from)
        .collect()
}
