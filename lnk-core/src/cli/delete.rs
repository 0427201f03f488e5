//! `lnk agent delete`.

use serde_json::json;

use super::{Invocation, Outcome};
use crate::keys::Keys;
use crate::report::Report;
use crate::supervisor::{Lock, client};

pub async fn run(call: &Invocation) -> Outcome {
    let agent = call.agent()?;
    let folder = agent.folder().display();
    call.console.confirm(&format!(
        "Delete {folder}, with the agent's files, chats and memory?"
    ))?;
    client::stop(&agent).await?;
    let lock = Lock::take(&agent).await.map_err(Report::plain)?;
    let _lock =
        lock.ok_or_else(|| Report::new("the agent was started again, so it was not deleted"))?;
    Keys::of(&call.layout, &agent).forget_own()?;
    agent.delete()?;
    call.console.result(
        &json!({"agent": call.name, "deleted": true}),
        format!("Deleted {}.", call.name),
    )
}
