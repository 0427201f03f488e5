//! What becomes of a message from the owner: a part of a turn, or an answer that says why not.

use lnk_agent::journal::{Edited, Message, Part, Wait};
use lnk_agent::{ChatKey, Report};

use super::{Arrival, Inbound, MEMORY_WARNING};
use crate::message::{Forward, Incoming, Kind, Reply};

/// An app cuts a text at a gap, which is usually no further than this from its limit.
const NEAR_THE_LIMIT: usize = 300;

impl Inbound {
    pub(super) fn accept(&self, owner: &str, incoming: Incoming) -> Result<(), Report> {
        let Some(chat) = self.chat_of(&incoming) else {
            return match incoming.group.filter(|group| group.mentions_bot) {
                Some(group) => self.offer_group(owner, &group.id),
                None => Ok(()),
            };
        };
        let part = self.part_of(chat, &incoming);
        match &incoming.kind {
            Kind::Message => self.accept_part(&incoming, part),
            Kind::Edit(key) => self.accept_edit(key, part),
            Kind::Press(value) => (self.on_message)(Arrival::Press(Message {
                source: Some(part.source),
                reply_to: Some(part.chat.clone()),
                ..Message::new(part.chat, value)
            })),
        }
    }

    fn accept_part(&self, incoming: &Incoming, part: Part) -> Result<(), Report> {
        if self.connection.journal.has_part(&part.source)? {
            return Ok(());
        }
        let forwards = incoming.forwards.iter().map(|forward| &forward.body);
        let mut bodies = forwards.chain([&incoming.own]);
        let unread = Vec::from_iter(bodies.clone().flat_map(|body| body.unread.iter().copied()));
        // A bare mention in a reply asks about what it replies to.
        let is_readable = bodies.any(|body| body.is_readable())
            || (unread.is_empty() && incoming.reply.is_some());
        if part.is_addressed && !(is_readable && unread.is_empty()) {
            let (what, rest) = (
                unread.join(" or "),
                "The agent gets the rest of your message.",
            );
            let text = match (what.is_empty(), is_readable) {
                (true, _) => {
                    "Link found nothing to read in that message. Send text or a file.".into()
                }
                (false, true) => format!("Link cannot read {what}. {rest}"),
                (false, false) => format!("Link cannot read {what}. Send text or a file instead."),
            };
            self.notify(part.chat.clone(), &format!("unread:{}", incoming.id), &text)?;
        }
        if is_readable {
            (self.on_message)(Arrival::Part(Box::new(part)))?;
        }
        Ok(())
    }

    fn accept_edit(&self, key: &str, edit: Part) -> Result<(), Report> {
        let journal = &self.connection.journal;
        if journal.edit_part(&self.connection.scoped(key), &edit)? == Edited::TooLate
            && edit.is_addressed
        {
            let text = "Your edit came too late to change that message. Send it as a new one.";
            self.notify(edit.chat, &format!("edit:{key}:{}", edit.sent_ms), text)?;
        }
        Ok(())
    }

    fn part_of(&self, chat: ChatKey, incoming: &Incoming) -> Part {
        let (connection, habits) = (&self.connection, self.connection.sending);
        let words = incoming.own.words();
        let length = words.encode_utf16().count();
        let is_cut = habits
            .cuts_at
            .is_some_and(|limit| length + NEAR_THE_LIMIT >= limit);
        let is_bare_forward = !incoming.forwards.is_empty() && words.is_empty();
        let passed_on = incoming.forwards.iter();
        let passed_on = passed_on.flat_map(|forward| forward.body.attachments_passed_on());
        let reply = incoming.reply.as_ref();
        Part {
            chat,
            source: connection.scoped(&incoming.id),
            key: connection.scoped(incoming.key.as_ref().unwrap_or(&incoming.id)),
            sent_ms: incoming.sent_ms,
            words,
            forwarded: Vec::from_iter(incoming.forwards.iter().map(Forward::marked)).join("\n\n"),
            attachments: passed_on.chain(incoming.own.attachments.clone()).collect(),
            quoted: reply.map(Reply::marked).unwrap_or_default(),
            quoted_attachments: Vec::from_iter(
                reply.iter().flat_map(|it| it.body.attachments_passed_on()),
            ),
            album: incoming.album.clone(),
            is_long: habits.cuts_at.is_some_and(|limit| length >= limit / 2),
            is_addressed: incoming.group.as_ref().is_none_or(|it| it.mentions_bot),
            wait: if incoming.album.is_some() || is_cut || is_bare_forward {
                Wait::ForRest
            } else if habits.comments_first {
                Wait::Briefly
            } else {
                Wait::No
            },
        }
    }

    fn offer_group(&self, owner: &str, group: &str) -> Result<(), Report> {
        let (service, agent) = (self.connection.service, self.connection.agent.name());
        let text = format!(
            "You mentioned me in a group that is not turned on. {MEMORY_WARNING} To turn it on, run:\n\n\
             `lnk agent connect {service} --agent {agent} --group={group}`"
        );
        self.notify_owner(owner, &format!("group:{group}"), &text)
    }
}
