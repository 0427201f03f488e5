//! One path of a stray, and what becomes of it when the harness is deleted.

use std::path::PathBuf;

use link_plugin::stray::Role;
use serde::Serialize;

use super::path::size;
use crate::text::{row, sized};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    #[strum(to_string = "goes")]
    Goes,
    #[strum(to_string = "needs root")]
    NeedsRoot,
    #[strum(to_string = "it only has the name")]
    Namesake,
    #[strum(to_string = "it is a link, and Link follows none")]
    Link,
    #[strum(to_string = "it is a git checkout, which may hold your work")]
    Checkout,
    #[strum(to_string = "it belongs to another user")]
    AnotherUsers,
    #[strum(to_string = "it holds one of Link's own folders, or lies in one")]
    Links,
    #[strum(to_string = "it refers to the harness, but is yours to change")]
    Related,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Found {
    pub role: Role,
    pub path: PathBuf,
    pub fate: Fate,
    /// Set if the path does not bear the harness's present name.
    pub former_name: Option<String>,
    /// Whether it goes by being moved to `Saved/`, since it may hold the user's files.
    pub is_saved: bool,
}

impl Found {
    pub fn stays(&self) -> bool {
        !matches!(self.fate, Fate::Goes | Fate::NeedsRoot)
    }

    /// Its row in a listing: its size if it goes, or else why it stays.
    pub fn row(&self) -> [String; 2] {
        if self.stays() {
            return row(self.role, format!("{}: {}", self.path.display(), self.fate));
        }
        let mut text = sized(&self.path, size(&self.path));
        if let Some(name) = &self.former_name {
            text += &format!(", by the former name {name:?}");
        }
        if self.fate == Fate::NeedsRoot {
            text += ", which only root can remove";
        }
        row(self.role, text)
    }
}
