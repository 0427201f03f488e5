//! The owner's `/activity [TURNS]`.

use lnk_agent::activity::{self, Options, Style};
use lnk_agent::{ChatKey, Report};

use super::Inbound;

const USUAL_TURNS: u32 = 3;
const MAX_TURNS: u32 = 20;

impl Inbound {
    pub(super) fn activity(&self, chat: &ChatKey, turns: &str) -> String {
        let last = match turns.parse() {
            _ if turns.is_empty() => USUAL_TURNS,
            Ok(last @ 1..=MAX_TURNS) => last,
            _ => return format!("Give a number of turns from 1 to {MAX_TURNS}, as in /activity 5"),
        };
        // Other people read a group, so it is shown only its own turns.
        let is_group = self.outbound.is_group(chat);
        let options = Options {
            chat: is_group.then(|| chat.clone()),
            last,
            before: None,
        };
        match activity::page(&self.agent, &self.journal, &options) {
            Ok(page) => page.describe(Style::Chat),
            Err(error) => self.outbound.worded(&Report::from(error)),
        }
    }
}
