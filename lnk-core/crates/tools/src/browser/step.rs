//! What `link browser` asks for.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    /// By default the tab that holds the action's reference, or else the chat's current one.
    pub tab: Option<u32>,
    pub action: Action,
}

/// A `target` is a reference such as `e12`, or else the whole text of something on the page.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "snake_case")]
pub enum Action {
    Open {
        url: String,
        new_tab: bool,
    },
    Show {
        part: usize,
        links: bool,
    },
    Back,
    Click {
        target: String,
        /// The answer to a question that the page then asks. Without one, that is declined.
        accept: Option<String>,
    },
    Hover {
        target: String,
    },
    Type {
        target: String,
        text: String,
        submit: bool,
    },
    Select {
        target: String,
        options: Vec<String>,
    },
    Press {
        key: String,
    },
    Scroll,
    Wait {
        text: String,
    },
    Upload {
        target: String,
        files: Vec<String>,
    },
    Download {
        target: String,
    },
    Screenshot {
        full: bool,
    },
    Tabs,
    Close,
}

impl Action {
    pub(super) fn target(&self) -> Option<&str> {
        match self {
            Self::Click { target, .. }
            | Self::Hover { target }
            | Self::Type { target, .. }
            | Self::Select { target, .. }
            | Self::Upload { target, .. }
            | Self::Download { target } => Some(target),
            _ => None,
        }
    }
}
