//! What one of Telegram's messages says, whatever its kind.

use lnk_agent::journal::Attachment;
use serde_json::Value;

use crate::media::with_extension;
use crate::message::Body;
use crate::services::markdown::{Mark, joined, table, with_marks};
use crate::services::{items, string, text_of};
use crate::text::{fenced, quoted};

/// Each kind of file, with its name and media type if it comes without. A message that has two of
/// these has the same file in both, or a still of it.
const FILES: [(&str, &str, Option<&str>); 8] = [
    ("photo", "photo", Some("image/jpeg")),
    ("animation", "animation", Some("video/mp4")),
    ("document", "file", None),
    ("voice", "voice", Some("audio/ogg")),
    ("audio", "audio", Some("audio/mpeg")),
    ("video", "video", Some("video/mp4")),
    ("video_note", "video", Some("video/mp4")),
    ("live_photo", "video", Some("video/mp4")),
];
/// What goes to the model as Telegram's JSON. A venue has its location in it.
const DATA: [&str; 9] = [
    "venue",
    "location",
    "contact",
    "poll",
    "checklist",
    "dice",
    "invoice",
    "giveaway",
    "giveaway_winners",
];
const UNREADABLE: [(&str, &str); 7] = [
    ("story", "a story"),
    ("paid_media", "paid media"),
    ("game", "a game"),
    ("gift", "a gift"),
    ("unique_gift", "a gift"),
    ("passport_data", "Telegram Passport data"),
    ("web_app_data", "a Mini App's data"),
];
/// How the fields begin that make a message Telegram's own notice, which nobody wrote.
const NOTICES: [&str; 32] = [
    "boost_added",
    "channel_chat_created",
    "chat_background_set",
    "chat_owner_",
    "chat_shared",
    "checklist_tasks_",
    "community_chat_",
    "connected_website",
    "delete_chat_photo",
    "direct_message_price_",
    "forum_topic_",
    "general_forum_topic_",
    "gift_upgrade_",
    "giveaway_completed",
    "giveaway_created",
    "group_chat_created",
    "left_chat_member",
    "managed_bot_",
    "message_auto_delete_",
    "migrate_",
    "new_chat_",
    "paid_message_price_",
    "pinned_message",
    "poll_option_",
    "proximity_alert_",
    "refunded_payment",
    "successful_payment",
    "suggested_post_",
    "supergroup_chat_created",
    "users_shared",
    "video_chat_",
    "write_access_allowed",
];

pub fn is_notice(message: &Value) -> bool {
    let mut fields = message.as_object().into_iter().flatten();
    fields.any(|(field, _)| NOTICES.iter().any(|start| field.starts_with(start)))
        && body_of(message).is_empty()
}

pub fn body_of(message: &Value) -> Body {
    let mut body = Body::default();
    for (text, entities) in [("text", "entities"), ("caption", "caption_entities")] {
        let marks = Vec::from_iter(items(&message[entities]).iter().filter_map(mark));
        body.add_paragraph(&with_marks(string(&message[text]), &marks));
    }
    let rich = blocks(&message["rich_message"]["blocks"], &mut body.attachments);
    body.add_paragraph(&rich);
    if let Some(sticker) = message.get("sticker") {
        body.add_paragraph(sticker["emoji"].as_str().unwrap_or("[a sticker]"));
    }
    if let Some(kind) = DATA.into_iter().find(|kind| message[kind].is_object()) {
        body.add_data(kind, &message[kind]);
    }
    let links = items(&message["reply_markup"]["inline_keyboard"]).iter();
    let links = links.flat_map(items).filter(|it| it["url"].is_string());
    body.add_paragraph(&joined(links.map(button), "\n"));
    body.attachments.extend(attachment(message));
    let unread = UNREADABLE.iter().filter(|it| message.get(it.0).is_some());
    body.unread.extend(unread.map(|(_, what)| *what));
    body
}

/// The entities that change what the words mean. The others, such as bold, only style them.
fn mark(entity: &Value) -> Option<Mark> {
    let range = [&entity["offset"], &entity["length"]];
    match string(&entity["type"]) {
        "text_link" => Mark::new(range, "[", format!("]({})", string(&entity["url"]))),
        "code" => Mark::new(range, "`", "`"),
        "pre" => Mark::new(
            range,
            format!("\n```{}\n", string(&entity["language"])),
            "\n```\n",
        ),
        "strikethrough" => Mark::new(range, "~~", "~~"),
        "blockquote" | "expandable_blockquote" => Mark::new(range, "“", "”"),
        _ => None,
    }
}

fn attachment(holder: &Value) -> Option<Attachment> {
    let (kind, name, usual_type) = FILES.into_iter().find(|it| holder.get(it.0).is_some())?;
    // A photo comes in several sizes, the largest last.
    let file = items(&holder[kind]).last().unwrap_or(&holder[kind]);
    let name = file["file_name"].as_str().unwrap_or(name);
    let name = with_extension(name, file["mime_type"].as_str());
    Some(Attachment {
        name: with_extension(&name, usual_type),
        size: file["file_size"].as_u64(),
        reference: text_of(&file["file_id"])?,
        is_voice: kind == "voice",
    })
}

/// A rich message's blocks as Markdown.
fn blocks(blocks: &Value, files: &mut Vec<Attachment>) -> String {
    joined(items(blocks).iter().map(|it| block(it, files)), "\n\n")
}

fn block(block: &Value, files: &mut Vec<Attachment>) -> String {
    files.extend(attachment(block));
    files.extend(attachment(
        &serde_json::json!({"voice": block["voice_note"]}),
    ));
    let (text, inner) = (inline(&block["text"]), blocks(&block["blocks"], files));
    let main = match string(&block["type"]) {
        "heading" => {
            let level = block["size"].as_u64().unwrap_or(1).clamp(1, 6);
            format!("{} {text}", "#".repeat(level as usize))
        }
        "pre" => fenced(string(&block["language"]), &text),
        "divider" => "---".into(),
        "mathematical_expression" => inline(block),
        "blockquote" | "expandable_blockquote" | "pullquote" => quoted(&(text + &inner)),
        "list" => joined(
            items(&block["items"]).iter().map(|it| item(it, files)),
            "\n",
        ),
        "table" => {
            let row = |row| Vec::from_iter(items(row).iter().map(|cell| inline(&cell["text"])));
            table(items(&block["cells"]).iter().map(row))
        }
        "map" => format!("[location: {}]", block["location"]),
        "buttons" => joined(items(&block["buttons"]).iter().map(button), "\n"),
        _ => text + &inner,
    };
    let (summary, caption) = (inline(&block["summary"]), &block["caption"]);
    let after = [caption, &caption["credit"], &block["credit"]].map(inline);
    joined([summary, main].into_iter().chain(after), "\n")
}

fn item(item: &Value, files: &mut Vec<Attachment>) -> String {
    let checkbox = match (item["has_checkbox"] == true, item["is_checked"] == true) {
        (_, true) => "[x] ",
        (true, false) => "[ ] ",
        (false, false) => "",
    };
    let label = item["label"].as_str().unwrap_or("-");
    let text = blocks(&item["blocks"], files).replace('\n', "\n  ");
    format!("{label} {checkbox}{text}")
}

fn inline(text: &Value) -> String {
    let inner = || inline(&text["text"]);
    match (text, string(&text["type"])) {
        (Value::String(text), _) => text.clone(),
        (Value::Array(pieces), _) => pieces.iter().map(inline).collect(),
        (_, "url") => button(text),
        (_, "button") => button(&text["button"]),
        (_, "code") => format!("`{}`", inner()),
        (_, "strikethrough") => format!("~~{}~~", inner()),
        (_, "subscript") => format!("_({})", inner()),
        (_, "superscript") => format!("^({})", inner()),
        (_, "custom_emoji") => string(&text["alternative_text"]).into(),
        (_, "mathematical_expression") => format!("${}$", string(&text["expression"])),
        (_, hidden @ ("email_address" | "phone_number")) => {
            format!("[{}]({})", inner(), string(&text[hidden]))
        }
        (Value::Object(_), _) => inner(),
        _ => String::new(),
    }
}

/// A label, and the address that it opens if it has one.
fn button(button: &Value) -> String {
    let label = inline(&button["text"]);
    match button["url"].as_str() {
        Some(url) => format!("[{label}]({url})"),
        None => label,
    }
}
