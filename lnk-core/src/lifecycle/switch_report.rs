//! What a switch of harness has carried, in words.

use lnk_agent::text::count;
use lnk_harness::context::{FileReach, Reach};
use lnk_harness::switch::Switched;

/// Each row is a label and its text.
pub fn switch_report(switched: &Switched) -> Vec<(&'static str, String)> {
    let Switched {
        context,
        chats,
        chats_as_turns,
        remarks,
        ..
    } = switched;
    let files = |stems: &[&str]| {
        let is_meant = |file: &&FileReach| stems.iter().any(|stem| file.name.starts_with(stem));
        let files = context.files.iter().filter(is_meant);
        match Vec::from_iter(files.map(|file| format!("{} {}", file.name, file.reach))) {
            described if described.is_empty() => "none".to_owned(),
            described => described.join(", "),
        }
    };
    let searchable: usize = context
        .memory
        .iter()
        .filter(|file| file.reach != Reach::Withheld)
        .map(|file| file.entries - file.entries_seen)
        .sum();
    let mut memory = format!(
        "the model sees {} of {} entries",
        context.memory_entries_seen, context.memory_entries
    );
    if searchable > 0 {
        memory += &format!(", and can search {searchable} more");
    }
    let offered = context.skills.iter().filter(|skill| skill.offered).count();
    let how = if *chats_as_turns {
        "as real turns"
    } else {
        "with a recap before the next message"
    };

    let mut rows = vec![
        ("memory", memory),
        ("persona", files(&["Persona", "Owner"])),
        ("instructions", files(&["Instructions"])),
        (
            "skills",
            format!("{offered} of {} offered", context.skills.len()),
        ),
        (
            "chats",
            format!("{} continued, {how}", count(*chats, "chat")),
        ),
    ];
    rows.extend(remarks.kept_both.iter().map(|it| ("kept both", it.clone())));
    let not_carried = [context.shortfalls(), remarks.not_carried.clone()].concat();
    rows.extend(not_carried.into_iter().map(|it| ("not carried", it)));
    rows
}
