//! Changing Markdown by its outline. An entry means what it does only under its heading and its
//! parent item, so it is compared there, and never ends up under another.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{Piece, Role, append, pieces, size};

/// Anything nested deeper counts as being at this depth.
const MAX_DEPTH: usize = 24;

#[derive(PartialEq, Eq)]
struct Node<'a> {
    piece: Piece<'a>,
    children: Vec<Node<'a>>,
}

/// The entries that one text has in a place where the other has not.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Difference {
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

pub fn compare(old: &str, new: &str) -> Difference {
    fn find(old: &[Node<'_>], new: &[Node<'_>], found: &mut Difference) {
        // Most changes are small, so only what lies between the equal ends is indexed.
        let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let (old, new) = (&old[start..], &new[start..]);
        let from_the_end = old.iter().rev().zip(new.iter().rev());
        let end = from_the_end.take_while(|(a, b)| a == b).count();
        let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);

        let in_old = index(old);
        // Only the old entries are looked up in it.
        let in_new = index(if old.is_empty() { &[] } else { new });
        for (key, node) in keyed(old).filter(|(key, _)| !in_new.contains_key(key)) {
            found
                .removed
                .extend((node.piece.role == Role::Entry).then(|| key.0.into()));
            find(&node.children, &[], found);
        }
        for (key, node) in keyed(new) {
            let before = in_old.get(&key).copied();
            let is_new = before.is_none() && node.piece.role == Role::Entry;
            found.added.extend(is_new.then(|| key.0.into()));
            find(before.unwrap_or_default(), &node.children, found);
        }
    }
    let mut found = Difference::default();
    find(&outline(old), &outline(new), &mut found);
    found
}

/// Makes in `ours` the changes that took `base` to `theirs`.
pub fn merge(base: &str, ours: &str, theirs: &str) -> String {
    if ours == base {
        theirs.to_owned()
    } else if theirs == base {
        ours.to_owned()
    } else {
        combine(&outline(base), &outline(ours), &outline(theirs), true)
    }
}

/// Removes from `ours` what `base` lost in becoming `theirs`, and adds nothing.
pub fn subtract(base: &str, ours: &str, theirs: &str) -> String {
    combine(&outline(base), &outline(ours), &outline(theirs), false)
}

/// `text` without what `known` says in the same place, and without headings left empty.
pub fn without(text: &str, known: &str) -> String {
    subtract(known, text, "")
}

/// Removes the entries that `unwanted` picks, each with the items nested in it, and a heading that
/// it picks if nothing is left under it. Returns what is left, and what went.
pub fn remove(text: &str, unwanted: impl Fn(&str) -> bool) -> (String, Vec<String>) {
    fn keep(
        nodes: &[Node<'_>],
        unwanted: &dyn Fn(&str) -> bool,
        removed: &mut Vec<String>,
    ) -> String {
        let mut kept = String::new();
        for Node { piece, children } in nodes {
            let is_picked = piece.role != Role::Filler && unwanted(&piece.key());
            let takes_all = is_picked && piece.role == Role::Entry;
            removed.extend(takes_all.then(|| piece.key().into()));
            let inner = if takes_all {
                keep(children, &|_| true, removed)
            } else {
                keep(children, unwanted, removed)
            };
            if !is_picked || has_content(&inner) {
                kept.extend([piece.raw, &inner]);
            } else if !takes_all {
                removed.push(piece.key().into());
            }
        }
        kept
    }
    let mut removed = Vec::new();
    (keep(&outline(text), &unwanted, &mut removed), removed)
}

/// The last entries that fit in `room` of [`size`], each under its headings and its parent item;
/// and how many entries are left out.
pub fn newest(text: &str, mut room: usize) -> (String, usize) {
    fn count(node: &Node<'_>) -> usize {
        usize::from(node.piece.role == Role::Entry) + node.children.iter().map(count).sum::<usize>()
    }
    fn keep(nodes: &[Node<'_>], room: &mut usize, left_out: &mut usize) -> String {
        let (mut kept, mut is_next_kept) = (Vec::new(), false);
        for node in nodes.iter().rev() {
            let Node { piece, children } = node;
            let is_wanted = piece.role != Role::Filler || is_next_kept;
            let before = *room;
            is_next_kept = false;
            let Some(left) = before.checked_sub(size(piece.raw)).filter(|_| is_wanted) else {
                *left_out += count(node);
                continue;
            };
            *room = left;
            let inner = keep(children, room, left_out);
            if piece.role == Role::Heading && inner.is_empty() {
                *room = before;
            } else {
                kept.push(format!("{}{inner}", piece.raw));
                is_next_kept = true;
            }
        }
        kept.into_iter().rev().collect()
    }
    if size(text) <= room {
        return (text.to_owned(), 0);
    }
    let mut left_out = 0;
    (keep(&outline(text), &mut room, &mut left_out), left_out)
}

fn combine(base: &[Node<'_>], ours: &[Node<'_>], theirs: &[Node<'_>], adds: bool) -> String {
    let (in_base, in_ours, in_theirs) = (index(base), index(ours), index(theirs));
    let (mut new_entries, mut new_sections) = (String::new(), String::new());
    for (key, node) in keyed(theirs)
        .filter(|(key, node)| adds && node.piece.role != Role::Filler && !in_ours.contains_key(key))
    {
        let old = in_base.get(&key).copied();
        let inner = combine(old.unwrap_or_default(), &[], &node.children, adds);
        // What we removed comes back only to hold what they put under it.
        if old.is_none() || has_content(&inner) {
            let new = if node.piece.role == Role::Heading {
                &mut new_sections
            } else {
                &mut new_entries
            };
            new.extend([node.piece.raw.trim_end(), "\n", &inner]);
        }
    }

    // New entries go after the last of ours, which is before any subsection.
    let place = ours
        .iter()
        .rposition(|node| node.piece.role == Role::Entry)
        .map_or(0, |last| last + 1);
    let (mut text, mut after_gap) = (String::new(), false);
    for (position, (key, node)) in keyed(ours).enumerate() {
        if position == place {
            text = append(text, &std::mem::take(&mut new_entries));
        }
        let (old, wanted) = (in_base.get(&key).copied(), in_theirs.get(&key).copied());
        let inner = combine(
            old.unwrap_or_default(),
            &node.children,
            wanted.unwrap_or_default(),
            adds,
        );
        after_gap = match node.piece.role {
            // A blank line goes with what it followed, unless it then separates nothing.
            Role::Filler => {
                after_gap && (text.is_empty() || text.ends_with("\n\n") || text == "\n")
            }
            _ => old.is_some() && wanted.is_none() && !has_content(&inner),
        };
        if !after_gap {
            text = append(append(text, node.piece.raw), &inner);
        }
    }
    append(append(text, &new_entries), &new_sections)
}

fn has_content(text: &str) -> bool {
    text.lines().any(|line| !super::is_filler(line))
}

/// A node's text, and how many before it here have the same.
type Key<'a> = (Cow<'a, str>, usize);

fn keyed<'a, 'b>(nodes: &'b [Node<'a>]) -> impl Iterator<Item = (Key<'a>, &'b Node<'a>)> {
    let mut counts = HashMap::<_, usize>::with_capacity(nodes.len());
    nodes.iter().map(move |node| {
        let text = node.piece.key();
        let count = counts.entry(text.clone()).or_default();
        *count += 1;
        ((text, *count), node)
    })
}

fn index<'a, 'b>(nodes: &'b [Node<'a>]) -> HashMap<Key<'a>, &'b [Node<'a>]> {
    keyed(nodes)
        .map(|(key, node)| (key, node.children.as_slice()))
        .collect()
}

fn outline(text: &str) -> Vec<Node<'_>> {
    fn beneath<'a>(
        rest: &mut &[Piece<'a>],
        parent: Option<&Piece<'a>>,
        depth: usize,
    ) -> Vec<Node<'a>> {
        let mut nodes = Vec::new();
        while let Some((piece, later)) = rest.split_first() {
            // A blank line stays inside an item only if more of the item follows.
            let deciding = if piece.role == Role::Filler {
                later.iter().take(4).find(|next| next.role != Role::Filler)
            } else {
                Some(piece)
            };
            let is_inside = |parent: &Piece<'_>| {
                (piece.role == Role::Filler && parent.role == Role::Heading)
                    || deciding.is_some_and(|it| parent.holds(it))
            };
            if parent.is_some_and(|parent| !is_inside(parent)) {
                break;
            }
            *rest = later;
            let children = if piece.role != Role::Filler && depth < MAX_DEPTH {
                beneath(rest, Some(piece), depth + 1)
            } else {
                Vec::new()
            };
            nodes.push(Node {
                piece: *piece,
                children,
            });
        }
        nodes
    }
    beneath(&mut pieces(text).as_slice(), None, 0)
}

impl Piece<'_> {
    fn holds(&self, other: &Self) -> bool {
        let level = |piece: &Self| {
            piece
                .raw
                .trim_start()
                .bytes()
                .take_while(|byte| *byte == b'#')
                .count()
        };
        let indent = |piece: &Self| piece.raw.len() - piece.raw.trim_start().len();
        match (self.role, other.role) {
            (Role::Heading, Role::Heading) => level(other) > level(self),
            (Role::Heading, _) => true,
            (_, Role::Heading) => false,
            _ => super::after_marker(self.raw).is_some() && indent(other) > indent(self),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEOPLE: &str = "## Alice\r\n- Phone: 1\r\n\r\n## Bob\r\n- Allergy: nuts\r\n- Dave, his son\r\n  - is diabetic\r\n- Carol\r\n";

    #[test]
    fn removing_never_leaves_a_fact_under_someone_else() {
        let forget = |text: &str| remove(PEOPLE, |entry| entry.contains(text));
        assert_eq!(forget("Bob"), (PEOPLE.into(), Vec::new()));
        let (kept, removed) = forget("Dave");
        assert_eq!(
            (kept, removed.len()),
            (
                PEOPLE.replace("- Dave, his son\r\n  - is diabetic\r\n", ""),
                2
            )
        );
        assert_eq!(
            remove(
                "## Miso\n- Miso is grey\n- x\n## Miso 2\n- Miso\n",
                |entry| entry.contains("Miso")
            )
            .0,
            "## Miso\n- x\n"
        );
    }

    #[test]
    fn the_newest_entries_keep_their_heading_and_their_parent() {
        let last = "## Bob\r\n- Dave, his son\r\n  - is diabetic\r\n- Carol\r\n";
        assert_eq!(newest(PEOPLE, last.len()), (last.into(), 2));
        assert_eq!(newest(PEOPLE, 0), (String::new(), 5));
        assert_eq!(newest("- a\n- far too long\n", 5), ("- a\n".into(), 1));
    }

    #[test]
    fn an_entry_that_moves_under_another_heading_is_a_change() {
        let changed = PEOPLE
            .replace("- Allergy: nuts\r\n", "")
            .replace("- Phone: 1", "- Phone: 1\n- Allergy: nuts")
            .replace("diabetic", "well");
        let Difference { added, removed } = compare(PEOPLE, &changed);
        assert_eq!(added, ["- Allergy: nuts", "- is well"]);
        assert_eq!(removed, ["- Allergy: nuts", "- is diabetic"]);
    }

    #[test]
    fn a_merge_keeps_both_sides_changes_each_in_its_place() {
        let theirs = PEOPLE.replace("- Phone: 1", "- Phone: 2\n- Allergy: nuts");
        let merged = merge(PEOPLE, &format!("{PEOPLE}- ours"), &theirs);
        assert_eq!(
            merged.replace('\r', ""),
            format!("{}- ours", theirs.replace('\r', ""))
        );
        assert_eq!(
            merge("- a\n- b\n", "- a\n- b\n- ours", "- b\n- theirs\n"),
            "- b\n- ours\n- theirs\n"
        );
        assert_eq!(
            merge("- a\n", "- a\n- both\n", "- a\n- both\n"),
            "- a\n- both\n"
        );
    }

    #[test]
    fn what_is_added_brings_its_heading_along() {
        let changed = PEOPLE.replace("diabetic", "well");
        assert_eq!(
            merge(PEOPLE, "## Eve\n- Age: 5\n", &changed),
            "## Eve\n- Age: 5\n## Bob\n- Dave, his son\n  - is well\n"
        );
        assert_eq!(
            subtract(PEOPLE, PEOPLE, &changed),
            PEOPLE.replace("  - is diabetic\r\n", "")
        );
    }

    #[test]
    fn a_template_is_taken_out_of_what_grew_from_it() {
        let template = "# Soul\n\nBe kind.\n\n## Ann\n\n- likes tea\n";
        assert_eq!(without(template, template), "");
        let grown = format!("{template}- is tall\n\n## Bob\n\n- likes tea\n");
        assert_eq!(
            without(&grown, template),
            "# Soul\n\n## Ann\n\n- is tall\n\n## Bob\n\n- likes tea\n"
        );
    }
}
