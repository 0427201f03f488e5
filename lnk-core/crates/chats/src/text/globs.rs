//! File patterns that Markdown would take for emphasis, and so would show with characters missing.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::{Captures, Regex};

/// As in `*.txt`, `src/**/*.rs`, `C:\me\*.txt` and `__init__.py`.
static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\*\*/|(?m:^)|[\s/(]|\w\\)\*\.\w|/\*\*?/(\*\.\w)?|\b__\w+__\.\w")
        .expect("the pattern is valid")
});

/// Escapes the `marks` in each such pattern outside code and links.
pub fn escape_globs(markdown: &str, marks: &[char]) -> String {
    let is_literal = |event: &Event<'_>| {
        matches!(
            event,
            Event::Code(_) | Event::Start(Tag::CodeBlock(_) | Tag::Link { .. })
        )
    };
    let events = Parser::new(markdown).into_offset_iter();
    let literal = events.filter_map(|(event, range)| is_literal(&event).then_some(range));
    let mut literal = literal.peekable();
    let escaped = PATTERN.replace_all(markdown, |found: &Captures<'_>| {
        let last = found.get_match().end() - 1;
        while literal
            .next_if(|it: &Range<usize>| it.end <= last)
            .is_some()
        {}
        if literal.peek().is_some_and(|range| range.contains(&last)) {
            return found[0].to_owned();
        }
        let escape = |it| (it == '\\' || marks.contains(&it)).then_some('\\');
        let chars = found[0].chars();
        chars
            .flat_map(|it| escape(it).into_iter().chain([it]))
            .collect()
    });
    escaped.into_owned()
}

#[cfg(test)]
mod tests {
    use crate::text::Rich;

    #[test]
    fn a_pattern_keeps_its_characters_and_emphasis_still_works() {
        let patterns = r"*.txt and *.log, src/**/*.rs, **/*.md, C:\me\*.txt, __init__.py";
        assert_eq!(Rich::from_markdown(patterns).text, patterns);
        let styled = Rich::from_markdown("**.env** and *so*. `rm *.txt` **/tmp/a**");
        assert_eq!(styled.text, ".env and so. rm *.txt /tmp/a");
    }
}
