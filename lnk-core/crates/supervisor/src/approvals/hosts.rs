//! Putting a host that the agent wants to reach to its owner.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lnk_agent::ChatKey;
use lnk_agent::config::Service;
use lnk_agent::sync::unblock;
use lnk_net::egress::Verdict;

use super::questions::Decision;
use super::{Approvals, Question};

const QUESTION_TIME: Duration = Duration::from_secs(600);

impl Approvals {
    /// Asks only while a turn runs. What a harness does by itself is not worth a question.
    pub async fn ask_about_host(self: Arc<Self>, host: String) -> Option<Verdict> {
        let approvals = Arc::clone(&self);
        let chats = unblock(move || {
            let running = approvals.queue.running().ok()?.into_iter();
            let busy = running.map(|turn| turn.reply_to.unwrap_or(turn.chat));
            Some(chats_to_ask(
                busy.collect(),
                approvals.outbound.chats.owner_chat(),
            ))
        })
        .await?;
        let mut asked = FuturesUnordered::new();
        for chat in &chats {
            let question = Question {
                text: format!("The agent wants to reach `{host}`. May it?"),
                choices: &[Decision::Once, Decision::Always, Decision::No],
                timeout: QUESTION_TIME,
            };
            asked.push(self.ask(chat, question));
        }
        let choice = loop {
            if let Some(choice) = asked.next().await? {
                break choice;
            }
        };
        if choice == Decision::Always {
            let file = self.agent.config_file();
            let listed = unblock(move || {
                file.edit("hosts", |document| {
                    let hosts = document
                        .entry("hosts")
                        .or_insert_with(|| toml_edit::value(toml_edit::Array::new()));
                    if let Some(hosts) = hosts.as_array_mut() {
                        hosts.push(&host);
                    }
                })
            })
            .await;
            listed.unwrap_or_else(|error| tracing::warn!("{}", link_plugin::describe(&error)));
        }
        Some(if choice == Decision::No {
            Verdict::Refuse
        } else {
            Verdict::Allow
        })
    }
}

/// All chats share one sandbox, so the proxy cannot tell which of several wants a host. The
/// question then goes where only the owner reads it: the direct chat, or else the terminals.
fn chats_to_ask(mut busy: BTreeSet<ChatKey>, direct: Option<ChatKey>) -> BTreeSet<ChatKey> {
    if busy.len() <= 1 {
        return busy;
    }
    busy.retain(|chat| Service::of(chat).is_none());
    direct.map_or(busy, |direct| [direct].into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_asked_only_when_no_other_chat_is_busy() {
        let chats =
            |keys: &[&str]| BTreeSet::from_iter(keys.iter().map(|key| key.parse().unwrap()));
        let (group, direct) = ("telegram:-1", "telegram:42");
        for (busy, phone, asked) in [
            (&[][..], Some(direct), &[][..]),
            (&[group], Some(direct), &[group]),
            (&[group, "cli:a"], Some(direct), &[direct]),
            (&[group, "cli:a", "cli:b"], None, &["cli:a", "cli:b"]),
        ] {
            let phone = phone.map(|key| key.parse().unwrap());
            assert_eq!(chats_to_ask(chats(busy), phone), chats(asked));
        }
    }
}
