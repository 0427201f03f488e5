//! What the owner must be told, left by code that has nobody to tell. The supervisor or the
//! command that looks first passes it on.

use std::io::{self, Read, Write};
use std::path::Path;

use fs_err as fs;

const FILE: &str = "notices";

/// `records` is the agent's private folder.
pub fn leave(records: &Path, text: &str) -> io::Result<()> {
    let mut file = fs::File::options()
        .append(true)
        .create(true)
        .open(records.join(FILE))?;
    file.lock()?;
    writeln!(file, "{}", serde_json::json!(text))
}

/// The notices that nobody has taken yet.
pub fn take(records: &Path) -> Vec<String> {
    let take = || {
        let mut file = std::fs::File::options()
            .read(true)
            .write(true)
            .open(records.join(FILE))?;
        let mut lines = String::new();
        file.lock()?;
        if file.read_to_string(&mut lines)? > 0 {
            file.set_len(0)?;
        }
        io::Result::Ok(lines)
    };
    let lines = take().unwrap_or_default();
    lines
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}
