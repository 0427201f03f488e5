//! Finding every saved secret of an agent's, so that it can be masked.

use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde_json::Value;

use super::SecretStore;
use super::values::MIN_BYTES;
use crate::Layout;

/// The fields that hold a secret or a list of them: in a provider's or a search service's
/// credential, a variable's value, a bot's credential, and a tool's values and sign-in.
const FIELDS: [&str; 8] = [
    "key",
    "session_token",
    "value",
    "values",
    "tokens",
    "secret",
    "access",
    "refresh",
];
/// The browser's home, which its sandbox can write.
const UNTRUSTED_SECTION: &str = "browser";

impl SecretStore {
    /// The secrets in this store and the keys that all agents share, as far as they can be read.
    pub fn every_secret(&self, layout: &Layout) -> Vec<SecretString> {
        let sections = entries(&self.0, std::fs::FileType::is_dir);
        let sections = sections.filter(|it| !it.ends_with(UNTRUSTED_SECTION));
        let others = [Self::last_saved_keys(layout), Self::server_keys(layout)];
        let folders = sections
            .chain([self.0.clone()])
            .chain(others.map(|it| it.0));
        let mut found = Vec::new();
        for folder in folders {
            let files = entries(&folder, std::fs::FileType::is_file);
            for file in files.filter(|it| it.extension().is_some_and(|it| it == "json")) {
                let json = fs_err::read(file).unwrap_or_default();
                let json = serde_json::from_slice(&json).unwrap_or_default();
                collect(&json, false, &mut found);
            }
        }
        found
    }
}

fn entries(
    folder: &Path,
    is_wanted: fn(&std::fs::FileType) -> bool,
) -> impl Iterator<Item = PathBuf> + use<> {
    let all = fs_err::read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |it| it.file_type().is_ok_and(|kind| is_wanted(&kind)))
        .map(|it| it.path())
}

fn collect(json: &Value, is_secret: bool, found: &mut Vec<SecretString>) {
    match json {
        Value::String(text) if is_secret => {
            // A header's value may begin with its scheme.
            let text = text.strip_prefix("Bearer ").unwrap_or(text);
            found.extend((text.len() >= MIN_BYTES).then(|| text.into()));
        }
        Value::Array(items) => items.iter().for_each(|it| collect(it, is_secret, found)),
        Value::Object(fields) => {
            for (name, field) in fields {
                collect(field, is_secret || FIELDS.contains(&name.as_str()), found);
            }
        }
        _ => {}
    }
}
