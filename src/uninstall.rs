//! `lnk uninstall`.

use lnk_core::agents;

use super::{Invocation, Outcome};

pub async fn run(call: &Invocation) -> Outcome {
    let done = agents::uninstall(call.context()).await?;
    let mut text = "Removed the services, harnesses, added plugins and keys.\n".to_owned();
    if done.has_other_agents {
        text += "Agents under another LNK_HOME keep their own keys and harnesses.\n";
    }
    if !done.kept.is_empty() {
        text += "Your data was kept:\n";
        text.extend(done.kept.iter().map(|it| format!("  {}\n", it.display())));
    }
    text += &format!(
        "To remove {} and its plugins, run `cargo uninstall lnk`, or delete them.",
        call.layout.executable.display()
    );
    call.console.result(&done, text)
}
