//! What the driver reports of a step, and how that is printed for the model.

use lnk_agent::text::excerpt;
use serde::Deserialize;

use super::step::Action;
use super::transfers::Download;
use crate::web::text::{Parts, mark_untrusted};

const MAX_TITLE_CHARS: usize = 150;
const MAX_ADDRESS_CHARS: usize = 300;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Outcome {
    page: Option<Page>,
    /// Listed when there is no page to show.
    tabs: Vec<Tab>,
    /// What else happened, such as a dialog.
    notes: Vec<String>,
    pub downloads: Vec<Download>,
}

#[derive(Deserialize)]
struct Page {
    #[serde(flatten)]
    tab: Tab,
    status: Option<u16>,
    text: String,
}

#[derive(Deserialize)]
struct Tab {
    tab: u32,
    url: String,
    title: String,
    #[serde(default)]
    is_current: bool,
    #[serde(default)]
    is_anothers: bool,
}

impl Outcome {
    pub fn print(&self, action: &Action) -> String {
        let mut lines = self.notes.clone();
        let Some(page) = &self.page else {
            if self.tabs.is_empty() {
                return "No tab is open.".into();
            }
            lines.extend(self.tabs.iter().map(Tab::line));
            return mark_untrusted(&lines.join("\n"));
        };
        lines.push(page.tab.line());
        let failure = page.status.filter(|status| *status >= 400);
        lines.extend(failure.map(|status| format!("HTTP status {status}")));

        let parts = Parts::of(&page.text);
        let number = match (action, action.target()) {
            (Action::Show { part, .. }, _) => (*part).clamp(1, parts.count()),
            (Action::Scroll, _) => parts.count(),
            (Action::Wait { text }, _) => parts.holding(text).unwrap_or(1),
            (_, Some(target)) => parts.holding(&format!("[{target}]")).unwrap_or(1),
            (_, None) => 1,
        };
        lines.extend(parts.get(number).map(String::from));
        let command = format!("link browser show --tab {}", page.tab.tab);
        mark_untrusted(&lines.join("\n")) + &parts.footer(number, &command)
    }
}

impl Tab {
    fn line(&self) -> String {
        let whose = match (self.is_current, self.is_anothers) {
            (true, _) => " (current)",
            (_, true) => " (another chat's)",
            _ => "",
        };
        format!(
            "Tab {}{whose}: {} <{}>",
            self.tab,
            excerpt(&self.title, MAX_TITLE_CHARS),
            excerpt(&self.url, MAX_ADDRESS_CHARS)
        )
    }
}
