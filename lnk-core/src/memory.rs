//! Reading and editing what the agent remembers.
//!
//! Each operation first collects what the harnesses have noted, and each edit is then delivered to
//! all of them. Memory is never locked while the user is being asked.

use link_plugin::markdown;
use lnk_agent::Agent;
use lnk_agent::memory::{Change, Edit, FileChange, Memory, notes, place, problems};
use lnk_agent::text::{count, excerpt};
use lnk_harness::context::Captured;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::StateSync;
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request};
use serde::Serialize;

use crate::{Cause, Context, steps};

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// In the order of `entries`.
    #[serde(skip)]
    pub files: Vec<File>,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub source: String,
    pub file: String,
    pub entry: String,
    pub withheld: bool,
}

#[derive(Debug)]
pub struct File {
    pub name: String,
    pub entries: usize,
    pub withheld: bool,
}

#[derive(Debug, Serialize)]
pub struct Added {
    /// False if it was already noted.
    pub added: bool,
}

#[derive(Debug, Serialize)]
pub struct Forgotten {
    pub forgotten: Vec<ForgottenEntry>,
    /// The edit's id in the history, unless nothing changed.
    pub change: Option<i64>,
}

#[derive(Debug, Serialize)]
pub struct ForgottenEntry {
    pub file: String,
    pub entry: String,
}

#[derive(Debug, Serialize)]
pub struct Undone {
    pub undone: i64,
    pub files: Vec<FileChange>,
    pub change: Option<i64>,
}

#[derive(Debug, Serialize)]
pub struct Restored {
    pub restored: i64,
    pub files: Vec<FileChange>,
    pub change: Option<i64>,
}

#[derive(Debug, Serialize)]
pub struct Reviewed {
    pub released: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Edited {
    pub files: Vec<FileChange>,
    pub change: Option<i64>,
}

/// The entries that contain each of the words in `search`.
pub async fn list(context: Context<'_>, search: &str) -> Result<Listing, Cause> {
    let search = search.to_lowercase();
    let is_found = |entry: &String| {
        let entry = entry.to_lowercase();
        search.split_whitespace().all(|word| entry.contains(word))
    };
    let editor = Editor::new(context)?;
    let _memory = editor.collect().await?;
    let (mut entries, mut files) = (Vec::new(), Vec::new());
    for note in notes(&editor.agent)? {
        let (name, mut found) = (place(&note), markdown::entries(&note.text));
        if !search.is_empty() {
            found.retain(is_found);
            if found.is_empty() {
                continue;
            }
        }
        entries.extend(found.iter().map(|entry| Entry {
            source: note.source.clone(),
            file: name.clone(),
            entry: entry.to_string(),
            withheld: note.untrusted,
        }));
        files.push(File {
            name,
            entries: found.len(),
            withheld: note.untrusted,
        });
    }
    Ok(Listing { entries, files })
}

/// The `last` changes, newest first.
pub async fn log(context: Context<'_>, last: u32) -> Result<Vec<Change>, Cause> {
    let editor = Editor::new(context)?;
    let memory = editor.collect().await?;
    Ok(memory.history.log(last)?)
}

pub async fn add(context: Context<'_>, text: &str) -> Result<Added, Cause> {
    let editor = Editor::new(context)?;
    let added = editor.collect().await?.add(text)?;
    deliver(context, &editor.sandboxer, &editor.agent).await?;
    Ok(Added { added })
}

/// Removes the entries that contain `text`, asking first if they are several facts.
pub async fn forget(context: Context<'_>, text: &str) -> Result<Forgotten, Cause> {
    let editor = Editor::new(context)?;
    let memory = editor.collect().await?;
    let edit = memory.plan_forget(text)?;
    let forgotten = Vec::from_iter(edit.files.iter().flat_map(|change| {
        change.removed.iter().map(|entry| ForgottenEntry {
            file: change.file.clone(),
            entry: entry.clone(),
        })
    }));
    let question = format!("Forget all {} of these?", forgotten.len());
    let change = editor.apply(memory, &edit, &question).await?;
    Ok(Forgotten { forgotten, change })
}

/// Puts `new` in the place of the entry that says `old`. An empty `new` removes that entry alone.
pub async fn edit(context: Context<'_>, old: &str, new: &str) -> Result<Edited, Cause> {
    let editor = Editor::new(context)?;
    let memory = editor.collect().await?;
    let edit = memory.plan_edit(old, new)?;
    Ok(Edited {
        change: editor.apply(memory, &edit, "Make this change?").await?,
        files: edit.files,
    })
}

/// Takes back change `id`, and keeps the later ones.
pub async fn undo(context: Context<'_>, id: i64) -> Result<Undone, Cause> {
    let editor = Editor::new(context)?;
    let memory = editor.collect().await?;
    let edit = memory.plan_undo(id)?;
    Ok(Undone {
        undone: id,
        change: editor.apply(memory, &edit, "Undo this?").await?,
        files: edit.files,
    })
}

/// Puts memory and persona back as change `id` left them, asking first if that undoes several.
pub async fn restore(context: Context<'_>, id: i64) -> Result<Restored, Cause> {
    let editor = Editor::new(context)?;
    let memory = editor.collect().await?;
    let edit = memory.plan_restore(id)?;
    let question = format!(
        "Change {} like this? To take back one change alone, use `undo` instead.",
        count(edit.files.len(), "file")
    );
    Ok(Restored {
        restored: id,
        change: editor.apply(memory, &edit, &question).await?,
        files: edit.files,
    })
}

/// Shows each note that is withheld from the model, and releases them with the user's yes.
pub async fn review(context: Context<'_>) -> Result<Reviewed, Cause> {
    let (editor, ui) = (Editor::new(context)?, context.ui);
    drop(editor.collect().await?);
    let mut withheld = notes(&editor.agent)?;
    withheld.retain(|note| note.untrusted);
    if !withheld.is_empty() {
        for note in &withheld {
            ui.note(&format!("--- {}\n{}\n", place(note), note.text.trim_end()));
        }
        ui.note("Remove what does not belong with `lnk agent memory forget TEXT` first.");
        ui.confirm("Let the model see all of this?").await?;
        let memory = Memory::open(&editor.agent).await?;
        withheld.iter().try_for_each(|note| memory.release(note))?;
    }
    deliver(context, &editor.sandboxer, &editor.agent).await?;
    let released = withheld.iter().map(place).collect();
    Ok(Reviewed { released })
}

pub(crate) struct Editor<'a> {
    context: Context<'a>,
    agent: Agent,
    sandboxer: Sandboxer,
}

impl<'a> Editor<'a> {
    pub(crate) fn new(context: Context<'a>) -> Result<Self, Cause> {
        Ok(Self {
            context,
            agent: context.agent()?,
            sandboxer: Sandboxer::probe(context.layout)?,
        })
    }

    /// The agent's memory, locked, with what the harnesses have noted.
    pub(crate) async fn collect(&self) -> Result<Memory<'_>, Cause> {
        let Context { layout, ui, .. } = self.context;
        let mut sync = StateSync::open(layout, &self.sandboxer, &self.agent).await?;
        sync.collect_all(None).await?;
        sync.remarks.not_carried.iter().for_each(|it| ui.warn(it));
        problems(&self.agent)?.iter().for_each(|it| ui.warn(it));
        Ok(sync.memory)
    }

    /// Makes an edit and delivers it. One that needs confirmation is shown whole first.
    pub(crate) async fn apply(
        &'a self,
        mut memory: Memory<'a>,
        edit: &Edit,
        question: &str,
    ) -> Result<Option<i64>, Cause> {
        let ui = self.context.ui;
        if edit.needs_confirmation && !ui.assumes_yes() {
            drop(memory);
            ui.note(describe(&edit.files, usize::MAX).trim_end());
            ui.confirm(question).await?;
            memory = Memory::open(&self.agent).await?;
        }
        let change = memory.apply(edit)?;
        Captured::discard(&self.agent)?;
        drop(memory);
        deliver(self.context, &self.sandboxer, &self.agent).await?;
        Ok(change)
    }
}

/// Passes a change on to every harness: through the supervisor if one runs, to wait for its turns.
pub(crate) async fn deliver(
    Context { layout, ui, .. }: Context<'_>,
    sandboxer: &Sandboxer,
    agent: &Agent,
) -> Result<(), Cause> {
    let remarks = match Client::try_ask(agent, Request::Deliver).await? {
        Some(client) => match client.finish(steps(ui)).await? {
            Reply::Delivered(remarks) => remarks,
            _ => return Err(ClientError::Unexpected.into()),
        },
        None => {
            let mut sync = StateSync::open(layout, sandboxer, agent).await?;
            sync.deliver_all(None).await?;
            sync.remarks
        }
    };
    remarks.not_carried.iter().for_each(|it| ui.warn(it));
    Ok(())
}

/// Each file, with at most `limit` of the entries that go and of those that come.
pub fn describe(files: &[FileChange], limit: usize) -> String {
    let mut text = String::new();
    for file in files {
        text += &format!("  {}\n", file.file.trim_start_matches(".lnk/mirror/"));
        for (sign, entries) in [('-', &file.removed), ('+', &file.added)] {
            let lines = entries.iter().take(limit);
            text.extend(lines.map(|entry| format!("    {sign} {}\n", shorten(entry))));
            if entries.len() > limit {
                text += &format!("    {sign} and {} more\n", entries.len() - limit);
            }
        }
    }
    text
}

/// An entry as one short line.
pub fn shorten(entry: &str) -> String {
    excerpt(markdown::bare(entry), 200)
}
