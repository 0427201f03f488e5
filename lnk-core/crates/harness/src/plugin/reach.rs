//! What a harness's manifest asks for, spelled out for the user to accept.

use std::path::Path;

use link_plugin::manifest::{HarnessManifest, Packages, Runtime};
use link_plugin::stray::{Role, Trace};
use url::Url;

use super::platform;

/// A line for each thing. What the plugin wrote is quoted, so that it cannot pass for Link's words.
pub fn reach(harness: &HarnessManifest) -> Vec<String> {
    let mut lines = vec![
        "runs sandboxed, with its own home and the Home, memory, skills and chats of an agent \
         that uses it"
            .to_owned(),
    ];
    lines.extend(harness.install.runtime.get(&platform()).map(runtime));
    lines.extend(harness.install.packages.as_ref().map(packages));
    if harness.grants.port {
        lines.push("listens on one loopback port".into());
    }
    if let Some(name) = &harness.grants.tmp_folder {
        lines.extend(tmp_folder(name, &harness.name));
    }
    let footprint = &harness.footprint;
    let traces = footprint.traces.iter();
    lines.extend(traces.map(|trace| stray_place(trace, &harness.name)));
    let commands = footprint.commands.iter();
    lines.extend(commands.map(|command| stray_command(command, &harness.name)));
    lines
}

fn runtime(runtime: &Runtime) -> String {
    match runtime {
        Runtime::Conda(packages) => {
            let packages = lnk_agent::text::count(packages.len(), "package");
            format!("downloads a runtime of {packages} from conda-forge")
        }
        Runtime::Archive { url, .. } => {
            let url = Url::parse(url).map_or_else(|_| url.clone(), String::from);
            format!("downloads a runtime from {url:?}")
        }
        Runtime::Executable { path, sha256, .. } => {
            format!("gets a copy of your program {path:?}, whose SHA-256 is {sha256}")
        }
    }
}

fn packages(packages: &Packages) -> String {
    let kind = match packages {
        Packages::Npm { .. } => "npm",
        Packages::Python { .. } => "Python",
    };
    format!("installs {kind} packages, running none of their scripts")
}

fn tmp_folder(name: &str, harness: &str) -> Vec<String> {
    let name = name.replace("{uid}", &nix::unistd::getuid().to_string());
    let path = Path::new("/tmp").join(&name);
    let mut lines = vec![format!(
        "reads and writes {path:?}, where the sandbox has no /tmp of its own"
    )];
    if !is_named_after(&name, harness) {
        lines.push(format!(
            "WARNING: {path:?} is not named after {harness}, and may be another program's"
        ));
    }
    if path.symlink_metadata().is_ok() {
        lines.push(format!(
            "WARNING: {path:?} exists already, and the harness would get all that is in it"
        ));
    }
    lines
}

fn stray_place(trace: &Trace, harness: &str) -> String {
    let use_made = match trace.role {
        Role::Related => return format!("points out {:?}, and never changes it", trace.path),
        Role::State => "`harness adopt` reads and `harness delete` removes",
        Role::Service | Role::Program | Role::Leftover => "`harness delete` removes",
    };
    claim(&trace.path, harness, use_made)
}

fn stray_command(command: &str, harness: &str) -> String {
    claim(command, harness, "`harness delete` stops")
}

/// Former names count for nothing here: they are the plugin's own word.
fn claim(what: &str, harness: &str, use_made: &str) -> String {
    let line = format!("claims {what:?}, which {use_made}");
    if is_named_after(what, harness) {
        return line;
    }
    format!("WARNING: {line}, though it is not named after {harness}")
}

/// Whether `harness` is a whole word of `name`, as in `.claw`, `claw-locks` and `ai.claw.plist`.
fn is_named_after(name: &str, harness: &str) -> bool {
    let words = |text: &str| {
        let text = text.to_lowercase();
        format!(" {} ", text.replace(|c: char| !c.is_alphanumeric(), " "))
    };
    words(name).contains(&words(harness))
}
