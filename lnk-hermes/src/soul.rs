//! Hermes's own persona: what `SOUL.md` holds besides the stock text.

use std::io;

use link_plugin::files;
use link_plugin::setup::Place;

use crate::layout;

pub const FILE: &str = "SOUL.md";
/// What Hermes writes at its first start.
const STOCK: &str = include_str!("default-soul.md");
/// How the template of earlier releases begins and ends. It is one comment.
const OLD_TEMPLATE: (&str, &str) = (
    "# Hermes Agent Persona\n\n<!--\nThis file defines the agent's personality and tone.",
    "to use the default personality.\n-->",
);

pub fn whole(place: &Place) -> io::Result<String> {
    let text = files::read_text(&layout::state(place).join(FILE))?;
    Ok(text.unwrap_or_else(|| STOCK.into()))
}

pub fn read(place: &Place) -> io::Result<String> {
    Ok(own(&whole(place)?))
}

pub fn write(place: &Place, wanted: &str) -> io::Result<()> {
    let current = whole(place)?;
    if own(&current) == wanted {
        return Ok(());
    }
    let text = match wanted {
        _ if wanted.trim().is_empty() => STOCK.into(),
        _ if current.contains(STOCK) => format!("{STOCK}\n\n{wanted}"),
        _ => wanted.into(),
    };
    files::write(&layout::state(place).join(FILE), text).map(drop)
}

pub fn own(whole: &str) -> String {
    let after_old_template = whole
        .strip_prefix(OLD_TEMPLATE.0)
        .and_then(|rest| rest.split_once(OLD_TEMPLATE.1));
    match (whole.split_once(STOCK), after_old_template) {
        (Some((before, after)), _) => format!("{before}{}", after.trim_start()),
        (None, Some((_, after))) => after.trim_start().into(),
        (None, None) => whole.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_added_to_the_stock_text_is_its_own() {
        assert_eq!(own(&format!("{STOCK}\n")), "");
        assert_eq!(own(&format!("{STOCK} Be brief.\n")), "Be brief.\n");
        assert_eq!(
            own(&format!("{}\n{}\n", OLD_TEMPLATE.0, OLD_TEMPLATE.1)),
            ""
        );
        assert_eq!(own("You are Ada.\r\n"), "You are Ada.\r\n");
    }
}
