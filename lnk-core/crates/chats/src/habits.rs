//! How a service's apps and limits behave, as far as the shared code must know.

use std::time::Duration;

use crate::message::ChatAddress;

/// How the owner's app turns one thought into several messages.
#[derive(Clone, Copy)]
pub struct Sending {
    /// The length, in UTF-16 units, at which a longer text is split.
    pub cuts_at: Option<usize>,
    /// Whether the comment on a forward comes before it, as an ordinary message.
    pub comments_first: bool,
}

/// How long to wait before showing a draft that has been shown that many times. `None` if the
/// service allows no more.
pub type Pace = fn(to: &ChatAddress, shown: u32) -> Option<Duration>;

/// An entry of the menu of commands.
#[derive(Debug, Clone)]
pub struct MenuEntry {
    /// In lower case, without the slash.
    pub name: String,
    pub description: String,
    /// One word, in lower case, for what may follow the name.
    pub argument: Option<String>,
}
