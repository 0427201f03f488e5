//! Noticing that a harness's home is new.

use lnk_agent::journal::Journal;
use lnk_agent::memory::Mirror;
use lnk_agent::{Agent, untrusted};

use super::SyncError;
use crate::plugin::Harness;

/// Where a plugin keeps its records, and the one that it writes at every start.
const RECORDS: &str = ".lnk";
const MODEL_RECORD: &str = ".lnk/model.json";
const MAX_RECORD_BYTES: usize = 1 << 20;

/// A home that is new, or was deleted, has been told nothing: it is to be given everything, and
/// its emptiness is not the harness having forgotten.
pub fn note_if_new(agent: &Agent, harness: &Harness) -> Result<(), SyncError> {
    let home = agent.harness_home(harness.name());
    // A name of one part leads through nothing that the harness could have replaced.
    let state = harness.manifest.state_folder.as_deref();
    let state = state.filter(|name| !name.contains('/'));
    let exists = |name| home.join(name).symlink_metadata().is_ok();
    if exists(RECORDS) && state.is_none_or(exists) {
        return Ok(());
    }
    agent.check_present()?;
    Journal::open(agent)?.forget_seen(harness.name())?;
    Mirror::of(agent, harness.name()).forget_base()?;
    // The plugin's records are of a state that is gone.
    if untrusted::read_beneath(&home, MODEL_RECORD.as_ref(), MAX_RECORD_BYTES).is_ok() {
        untrusted::remove_tree(&home.join(RECORDS))?;
    }
    fs_err::create_dir_all(&home)?;
    Ok(untrusted::make_folder(&home.join(RECORDS))?)
}
