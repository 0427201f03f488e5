//! Reading a `.env` file as the harnesses do.
//!
//! Nothing is expanded: `$` is common in passwords, and this process's variables are not the stray's.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#"'[^']*'|"(?:\\.|[^"\\])*"|.*"#;
    Regex::new(&format!(
        r"(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*({value})"
    ))
    .expect("the pattern is valid")
});

/// The last value of each name, unless that is empty.
pub fn parse(text: &str) -> BTreeMap<String, String> {
    let text = text.replace("\r\n", "\n");
    let assignments = ASSIGNMENT
        .captures_iter(&text)
        .map(|it| (it[1].to_owned(), unquoted(&it[2])));
    let mut values = BTreeMap::from_iter(assignments);
    values.retain(|_, value| !value.is_empty());
    values
}

fn unquoted(value: &str) -> String {
    let within = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(text) = within('\'') {
        text.into()
    } else if let Some(text) = within('"') {
        let parts = text
            .split(r"\\")
            .map(|part| part.replace(r"\n", "\n").replace(r#"\""#, "\""));
        Vec::from_iter(parts).join(r"\")
    } else if value.starts_with('#') {
        String::new()
    } else {
        let comment = [" #", "\t#"]
            .into_iter()
            .filter_map(|sign| value.find(sign))
            .min();
        value[..comment.unwrap_or(value.len())].trim_end().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_people_write() {
        let text = "# A=no\r\nexport A = two words # why\r\nB='$HOME #1'\nC=\"a\\n\\\"b\\\"\nD=c\"\n\
            E=\nF=old\nF=pa$s#1\nG= # none\nnonsense\n";
        let expected = [
            ("A", "two words"),
            ("B", "$HOME #1"),
            ("C", "a\n\"b\"\nD=c"),
            ("F", "pa$s#1"),
        ];
        assert_eq!(
            parse(text),
            expected
                .map(|(name, value)| (name.into(), value.into()))
                .into()
        );
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;

    /// One of the ways to write a value, and that value.
    fn written() -> impl Strategy<Value = (String, String)> {
        let escaped = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#);
        prop_oneof![
            r##"[a$\\猫=]([an$\\猫='"#]| [a"']){0,6}"##.prop_map(|it| (it.clone(), it)),
            r##"([n$\\"# \n]|B=){1,8}"##.prop_map(|it| (format!("'{it}'"), it)),
            (r#"([n$\\"'# \n]|B=){1,8}"#, r"\n|\\n").prop_map(move |(it, line_end)| {
                (format!("\"{}\"", escaped(&it).replace('\n', &line_end)), it)
            }),
        ]
    }

    proptest! {
        #![proptest_config(lnk_agent::fuzz::config())]

        #[test]
        fn a_value_comes_back_however_it_is_written(
            lines in prop::collection::vec(("[A-C]", "(export )?", " ?= ?", written(), r"( # it's| )?\n(# A='\n|\n)?"), 0..5),
            is_crlf: bool,
        ) {
            let text = String::from_iter(lines.iter().map(|(name, export, sign, (written, _), end)| {
                format!("{export}{name}{sign}{written}{end}")
            }));
            let text = if is_crlf { text.replace('\n', "\r\n") } else { text };
            let expected = lines.into_iter().map(|(name, _, _, (_, value), _)| (name, value));
            prop_assert_eq!(parse(&text), BTreeMap::from_iter(expected));
        }

        #[test]
        fn any_text_gives_only_names_that_it_holds(text in r#"(A|猫|=|=|'|"|\\|#| |\r|\n|export ){0,20}"#) {
            for (name, value) in parse(&text) {
                prop_assert!(text.contains(&name) && !value.is_empty());
            }
        }
    }
}
