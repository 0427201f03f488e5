//! Hermes's own persona: what `SOUL.md` holds besides the stock text.

use std::io;
use std::ops::Range;

use link_plugin::files;
use link_plugin::setup::Place;

use crate::layout;

pub const FILE: &str = "SOUL.md";
/// What Hermes writes where it finds no such file.
const STOCK: Known = Known {
    opening: "You are Hermes Agent",
    bytes: 513,
    sha256: "2765a846e1bb371d78d3b93b403dfb0f8d1ba1a9895edb5f608367abfe81194d",
};
/// How the template of earlier releases begins and ends. It is one comment.
const OLD_TEMPLATE: (&str, &str) = (
    "# Hermes Agent Persona\n\n<!--\nThis file defines the agent's personality and tone.",
    "to use the default personality.\n-->",
);

/// A text that can be recognised without a copy of it.
struct Known<'a> {
    opening: &'a str,
    bytes: usize,
    sha256: &'a str,
}

impl Known<'_> {
    fn find(&self, text: &str) -> Option<Range<usize>> {
        let mut places = (text.match_indices(self.opening)).map(|(at, _)| at..at + self.bytes);
        places.find(|place| {
            (text.get(place.clone())).is_some_and(|part| link_plugin::digest(part) == self.sha256)
        })
    }
}

pub fn whole(place: &Place) -> io::Result<String> {
    Ok(files::read_text(&layout::state(place).join(FILE))?.unwrap_or_default())
}

pub fn read(place: &Place) -> io::Result<String> {
    Ok(own(&whole(place)?))
}

pub fn write(place: &Place, wanted: &str) -> io::Result<()> {
    let (path, current) = (layout::state(place).join(FILE), whole(place)?);
    if own(&current) == wanted {
        return Ok(());
    }
    if wanted.trim().is_empty() {
        return files::remove(&path);
    }
    let text = match STOCK.find(&current) {
        Some(stock) => format!("{}\n\n{wanted}", &current[stock]),
        None => wanted.into(),
    };
    files::write(&path, text).map(drop)
}

pub fn own(whole: &str) -> String {
    without(&STOCK, whole)
}

fn without(stock: &Known, whole: &str) -> String {
    let after_old_template = whole
        .strip_prefix(OLD_TEMPLATE.0)
        .and_then(|rest| rest.split_once(OLD_TEMPLATE.1));
    match (stock.find(whole), after_old_template) {
        (Some(stock), _) => [&whole[..stock.start], whole[stock.end..].trim_start()].concat(),
        (None, Some((_, after))) => after.trim_start().into(),
        (None, None) => whole.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_added_to_the_stock_text_is_its_own() {
        let text = "You are stock.";
        let stock = Known {
            opening: "You are",
            bytes: text.len(),
            sha256: &link_plugin::digest(text),
        };
        let own = |whole: &str| without(&stock, whole);
        assert_eq!(own(&format!("{text}\n")), "");
        assert_eq!(
            own(&format!("You are é\n{text} Be brief.\n")),
            "You are é\nBe brief.\n"
        );
        assert_eq!(
            own(&format!("{}\n{}\n", OLD_TEMPLATE.0, OLD_TEMPLATE.1)),
            ""
        );
        assert_eq!(own("You are Ada.\r\n"), "You are Ada.\r\n");
    }
}
