//! What the agent did, turn by turn.

use lnk_agent::activity;
pub use lnk_agent::activity::{
    AskedBy, Cost, Entry, Host, HostOutcome, MAX_TURNS, Options, Page, SecretUse, Style, ToolCall,
    ToolOutcome, TurnSummary,
};
use lnk_agent::journal::Journal;

use crate::chat::ChatError;
use crate::{Cause, Context};

/// The latest turns, and what ran between them. It works while the agent is stopped.
pub fn list(context: Context<'_>, options: Options) -> Result<Page, Cause> {
    let agent = context.agent()?;
    let journal = Journal::open(&agent)?;
    if let Some(chat) = &options.chat
        && journal.latest(chat, 1)?.is_empty()
    {
        return Err(Cause::of(ChatError::Missing(chat.clone())));
    }
    Ok(activity::page(&agent, &journal, &options)?)
}
