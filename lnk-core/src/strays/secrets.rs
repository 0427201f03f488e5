//! Knowing a stray's keys, to leave them out of an agent and to set them apart in `Saved/`.

use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::LazyLock;

use lnk_agent::untrusted;
use lnk_agent::untrusted::Node;
use regex::Regex;

use super::path;

/// Keys and tokens of the usual shapes, which people paste into notes and scripts.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"(?-u:\b)(sk-|xox[a-z]-|xapp-|gh[pousr]_|github_pat_|AIza)[A-Za-z0-9_-]{20,}",
        r"(?-u:\b)AKIA[A-Z0-9]{16}",
        r"[0-9]{8,10}:[A-Za-z0-9_-]{35}",
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----",
    ];
    Regex::new(&shapes.join("|")).expect("the pattern is valid")
});
/// The files that are there to hold them.
static SECRET_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(^|/)(\.env(\.local)?|\.netrc|(auth|credentials|secrets?|tokens?)(\.json)?|[^/]*\.(env|key|pem))$")
        .expect("the pattern is valid")
});
/// What stands where a key was.
pub const MASK: &str = "[secret]";
/// A file of settings or notes is shorter than this.
const MAX_SEARCHED_BYTES: u64 = 4 << 20;
/// Folders that are broken by taking a file out, and whose keys are other people's examples.
const NOT_SEARCHED: [&str; 4] = [".git", "node_modules", ".venv", "venv"];

pub fn is_key_file(name: &str) -> bool {
    SECRET_FILE.is_match(name)
}

/// The text without its keys, if it has any.
pub fn masked(text: &str) -> Option<String> {
    SECRET
        .is_match(text)
        .then(|| SECRET.replace_all(text, MASK).into())
}

/// Moves each file beneath `files` that holds keys to the same place beneath `keys`, for only the
/// user to read. `patterns` are the harness's own such files, and `programs` are not searched.
pub fn set_apart(
    files: &Path,
    keys: &Path,
    patterns: &[String],
    programs: &[String],
) -> io::Result<()> {
    let fits = |patterns: &[String], name: &str| patterns.iter().any(|it| path::matches(it, name));
    untrusted::walk(files, &mut |relative, node| {
        let name = relative.to_string_lossy();
        let Node::File(file) = node else {
            let is_skipped = NOT_SEARCHED.iter().any(|skip| relative.ends_with(skip));
            return Ok(!is_skipped && !fits(programs, &name));
        };
        if is_key_file(&name) || fits(patterns, &name) || holds_key(&file) {
            let to = keys.join(relative);
            std::fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(to.parent().unwrap_or(keys))?;
            // One that cannot be changed is still in a folder that only the user can enter.
            file.set_permissions(PermissionsExt::from_mode(0o600)).ok();
            untrusted::move_from_beneath(files, relative, &to).ok();
        }
        Ok(true)
    })
}

fn holds_key(file: &std::fs::File) -> bool {
    let mut text = String::new();
    let read = file.take(MAX_SEARCHED_BYTES).read_to_string(&mut text);
    read.is_ok() && SECRET.is_match(&text)
}
