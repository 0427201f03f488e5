//! Search results, in the one form that every service's are printed in.

use lnk_agent::text::excerpt;
use serde_json::Value;

use crate::web::text::mark_untrusted;

pub(super) const MAX_RESULTS: usize = 8;

#[derive(Default)]
pub struct Found {
    /// What a provider's model made of the results.
    pub(super) summary: String,
    results: Vec<Hit>,
}

struct Hit {
    url: String,
    title: String,
    snippet: String,
}

impl Found {
    /// Takes objects with a `url`, a `title` and their text under `snippet`. A page counts once.
    pub(super) fn add<'a>(&mut self, results: impl IntoIterator<Item = &'a Value>, snippet: &str) {
        for result in results {
            let field =
                |name: &str, limit| excerpt(result[name].as_str().unwrap_or_default(), limit);
            let url = field("url", 400);
            let is_new = self.results.iter().all(|hit| hit.url != url);
            if is_new && !url.is_empty() && self.results.len() < MAX_RESULTS {
                self.results.push(Hit {
                    url,
                    title: field("title", 150),
                    snippet: field(snippet, 350),
                });
            }
        }
    }

    /// A summary without results is left out: the model made it up from memory.
    pub fn print(&self) -> String {
        if self.results.is_empty() {
            return "Nothing found.".into();
        }
        let hits =
            self.results.iter().zip(1..).map(|(hit, number)| {
                format!("{number}. {} <{}>\n{}", hit.title, hit.url, hit.snippet)
            });
        let paragraphs = [excerpt(&self.summary, 2000)].into_iter().chain(hits);
        let paragraphs = Vec::from_iter(paragraphs.map(|text| text.trim().to_owned()));
        mark_untrusted(paragraphs.join("\n\n").trim())
    }
}

/// The items of an array. Anything else has none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
