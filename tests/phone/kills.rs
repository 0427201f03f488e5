//! Nothing lost and nothing twice, whenever the supervisor is killed.

use std::thread::sleep;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::fakes::Service;
use super::online;
use crate::support::{eventually, read};

const KILLS: usize = 20;
const MESSAGES: usize = 200;

pub fn two_hundred_messages_survive_twenty_kills(service: Service) {
    let (world, phone) = online(service);
    let mut random = StdRng::seed_from_u64(service as u64);
    let text = |number: usize| format!("!sh echo n{number}n | tee -a ran");
    let mut numbers = 0..MESSAGES;
    for _ in 0..KILLS {
        // Some come while it runs, the rest while it is dead. Any moment must do for the kill.
        let (batch, before) = (MESSAGES / KILLS, phone.sent().len());
        let while_alive = random.random_range(1..=batch);
        numbers
            .by_ref()
            .take(while_alive)
            .for_each(|number| phone.say(&text(number)));
        if random.random_bool(0.7) {
            eventually("it is at work", || phone.sent().len() > before);
        }
        sleep(Duration::from_millis(random.random_range(0..150)));
        world.kill_supervisor();
        numbers
            .by_ref()
            .take(batch - while_alive)
            .for_each(|number| phone.say(&text(number)));
        world.lnk("agent start").ok();
    }
    phone.say("!sh echo END");
    eventually("all is answered", || {
        phone.sent().iter().any(|sent| sent.text == "END")
    });

    let (turns, sent, ran) = (
        world.turns(&phone.chat()),
        phone.sent(),
        read(world.path("Home/ran")),
    );
    assert_eq!(turns.len(), MESSAGES + 1);
    let (mut cut_off, mut repeats) = (0, 0);
    for (number, turn) in turns.iter().take(MESSAGES).enumerate() {
        assert_eq!(turn["message"], text(number));
        let mark = format!("n{number}n");
        let (runs, replies) = (
            ran.matches(&mark).count(),
            Vec::from_iter(sent.iter().filter(|sent| sent.text.contains(&mark))),
        );
        assert!(!replies.is_empty(), "{mark} got no reply");
        if turn["state"] == "answered" {
            assert!(
                runs == 1 && replies.iter().all(|reply| reply.text == mark),
                "{mark} ran {runs} times: {replies:?}"
            );
        } else {
            assert!(
                runs <= 1 && replies.iter().all(|reply| reply.text.contains("cut off")),
                "{mark} ran {runs} times: {replies:?}"
            );
            cut_off += 1;
        }
        repeats += replies.len() - 1;
    }
    println!("{service:?}: {cut_off} cut off, {repeats} replies repeated");
    // A kill can fall between a service's taking a reply and Link's noting that.
    assert!(
        cut_off <= KILLS
            && repeats
                <= if service == Service::Discord {
                    0
                } else {
                    KILLS
                }
    );
}
