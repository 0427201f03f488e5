//! `lnk agent harness show` and `delete`.

use std::path::PathBuf;

use lnk_agent::Name;
use lnk_core::strays::{self, Found};
use lnk_core::text::{row, section, sized};

use super::{Invocation, Outcome};

pub async fn show(call: &Invocation, harness: Option<Name>) -> Outcome {
    let shown = strays::show(call.context(), harness.as_ref()).await?;
    let place = |path: &Option<PathBuf>, bytes, otherwise: &str| match (path, bytes) {
        (Some(path), Some(bytes)) => sized(path, bytes),
        _ => otherwise.into(),
    };
    let own = [
        row("release", place(&shown.path, shown.bytes, "not installed")),
        row("home", place(&shown.home, shown.home_bytes, "none yet")),
        row("plugin", shown.plugin.display()),
        row("sandbox", shown.sandbox),
    ];
    let found = |stays| shown.strays.iter().filter(move |it| it.stays() == stays);
    let running = shown.processes.iter().map(|it| row("running", it));
    let outside = section("Outside Link", running.chain(found(false).map(Found::row)));
    let mut text = section(&format!("{} in Link", shown.label), own);
    if outside.is_empty() {
        text += "Nothing of it was found outside Link.\n";
    } else {
        text += &format!(
            "{outside}`lnk agent harness adopt --harness {name}` copies its memory, persona and skills.\n\
             `lnk agent harness delete --harness {name}` removes it.\n",
            name = shown.harness
        );
    }
    text += &section("Left alone", found(true).map(Found::row));
    call.console.result(&shown, call.console.for_agent(&text))
}

pub async fn delete(call: &Invocation, harness: Option<Name>) -> Outcome {
    let deleted = strays::delete(call.context(), harness.as_ref()).await?;
    let (title, for_root) = (&deleted.title, deleted.needs_root.join("\n  "));
    let mut text = if deleted.found_nothing {
        format!("There is nothing of {title} for Link to delete.\n")
    } else {
        format!("Deleted {title}. The next start on it installs it afresh.\n")
    };
    if !for_root.is_empty() {
        text += &format!("The rest needs root. Run:\n  {for_root}");
    }
    call.console.result(&deleted, text)
}
