//! The owner's undos and restores, which are turns that no harness runs.

use super::event::{Clip, Event, MAX_MESSAGE_BYTES, What};
use super::{ActivityError, AskedBy, writer};
use crate::Agent;
use crate::journal::Journal;
use crate::versions::Applied;

/// The files are back already, so a failure is only logged.
pub fn record_undo(agent: &Agent, journal: &Journal, applied: &Applied) {
    let record = |id| -> Result<(), ActivityError> {
        let (turn, undoes) = (journal.turn(id)?, applied.done.undoes);
        let message = undoes.map_or("Restore files".into(), |it| format!("Undo turn {it}"));
        let event = Event {
            tag: turn.tag,
            chat: Some(turn.chat),
            at: turn.at,
            what: What::Began {
                turn: id,
                asked_by: AskedBy::Owner,
                message: Clip::of(&message, MAX_MESSAGE_BYTES),
                harness: "Link".into(),
            },
        };
        Ok(writer::write_unmasked(agent, &event)?)
    };
    if let Some(Err(error)) = applied.turn.map(record) {
        tracing::warn!("activity: {}", link_plugin::describe(&error));
    }
}
