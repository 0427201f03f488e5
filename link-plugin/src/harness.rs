//! What a plugin implements.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use serde_json::{Map, Value};
use tokio::process::Child;

use crate::acp::Method;
use crate::acp::schema::PromptRequest;
use crate::agent::{Agent, AgentError};
use crate::asp::{Capabilities, Imported, Kind, State};
use crate::imposed::Setting;
use crate::manifest::{Description, HarnessManifest};
use crate::setup::{Configure, Opened, Place, Thread};
use crate::stray::{Reader, Stray};

/// One third-party harness. Everything here runs inside the sandbox, on one thread.
#[expect(async_fn_in_trait, reason = "the futures never leave their thread")]
pub trait Harness: Sized + 'static {
    type Error: std::error::Error + From<AgentError> + From<io::Error>;

    /// The extensions of the files that [`describe`](Self::describe) takes.
    const DESCRIBES: &[&str] = &[];
    /// Whether the harness's requests for permission are granted without asking Link.
    const APPROVES_ALL: bool = false;

    fn manifests() -> Result<Vec<HarnessManifest>, Self::Error>;

    /// The harness that a user's file describes. Nothing else can be read.
    fn describe(_file: &Path) -> Result<Description, Self::Error> {
        Err(io::Error::other("this plugin takes no description files").into())
    }

    /// Runs once per install, with the release writable and no network. The folder is renamed
    /// afterwards.
    async fn finish_install(release: &Path) -> Result<(), Self::Error>;

    /// Must not need the harness's program, so that a broken one can still give up its state.
    fn new(place: Place) -> Result<Self, Self::Error>;

    /// The variables that the agent's shell has beyond those of `serve`, for `lnk agent exec`.
    /// The harness need not have run yet.
    fn environment(_place: &Place) -> Result<Vec<(String, OsString)>, Self::Error> {
        Ok(Vec::new())
    }

    fn place(&self) -> &Place;

    fn capabilities(&self) -> Capabilities;

    async fn configure(&self, setup: Configure) -> Result<(), Self::Error>;

    /// The keys that [`configure`](Self::configure) decides, with what the user's files now say of
    /// them. Asked before and after it, so that the owner can be told what was overridden.
    fn imposed(&self, _setup: &Configure) -> Result<Vec<Setting>, Self::Error> {
        Ok(Vec::new())
    }

    /// A value that differs once anything has changed that `export` reads or `import` writes,
    /// sessions aside. [`files::revision`](crate::files::revision) makes one. Without it, Link
    /// exports and imports around every turn.
    fn revision(&self) -> Option<String> {
        None
    }

    /// Gives what the harness holds of its own, never what Link put in.
    async fn export(&self, kinds: &[Kind], agent: &Agent) -> Result<State, Self::Error>;

    /// Comes between turns, and takes effect in every session from its next turn. Importing the
    /// same state again changes no file.
    async fn import(&self, state: State) -> Result<Imported, Self::Error>;

    /// Reads a stray's state folder, or a workspace. There is no home, and nothing can be written.
    fn read_stray(&self, folder: &Path) -> Result<Stray, Self::Error> {
        let mut reader = Reader::new(folder, &self.place().harness);
        reader.workspace(&reader.find_workspace())?;
        Ok(reader.finish()?)
    }

    /// Starts the harness's ACP server, with stdin and stdout piped, once it can take prompts.
    /// Called again if that server fails to greet.
    async fn launch(&self) -> Result<Child, Self::Error>;

    /// What that server must be told of its client before it sends forms, or news of its tasks.
    fn client_capabilities(&self) -> Map<String, Value> {
        Map::new()
    }

    /// Opens the session that continues `thread`, or begins it.
    async fn open(&self, thread: &Thread, agent: &Agent) -> Result<Opened, Self::Error>;

    /// Runs a turn. It must send the prompt before it waits, or a cancel could overtake it.
    async fn prompt(&self, params: Value, agent: &Agent) -> Result<Value, Self::Error> {
        agent.forward(self, PromptRequest::NAME, params).await
    }

    /// Completes when a part of the harness other than its ACP server has failed.
    async fn broken(&self) -> Self::Error {
        std::future::pending().await
    }

    /// Ends the parts other than the ACP server. Link kills whatever takes too long.
    async fn stop(&self) {}
}
