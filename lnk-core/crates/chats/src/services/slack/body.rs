//! What one of Slack's messages says, whatever its kind.

use lnk_agent::journal::Attachment;
use serde_json::Value;

use super::markup::as_typed;
use crate::media::with_extension;
use crate::message::{Body, Forward};
use crate::services::markdown::{joined, table};
use crate::services::{items, string, text_of};

/// The fields of blocks and attachments that a reader sees, or that hold what does.
const SHOWN: [&str; 19] = [
    "pretext",
    "title",
    "title_link",
    "rich_text_title",
    "subtitle",
    "text",
    "value",
    "body",
    "description",
    "details",
    "output",
    "fields",
    "elements",
    "tasks",
    "child_blocks",
    "blocks",
    "alt_text",
    "image_url",
    "footer",
];

/// What the sender wrote and attached, without `mention`.
pub fn own_body(message: &Value, mention: &str) -> Body {
    let mut body = Body::of(as_typed(&string(&message["text"]).replace(mention, "")));
    // The text is the whole message, but for its tables. A pasted one comes as an attachment.
    let attachments = items(&message["attachments"]).iter();
    let holders = [message]
        .into_iter()
        .chain(attachments.filter(|it| !is_shared(it)));
    let blocks = holders.flat_map(|holder| items(&holder["blocks"]));
    body.add_paragraph(&joined(
        blocks.filter(|it| is_table(it)).map(words_in),
        "\n\n",
    ));
    if string(&message["text"]).is_empty() && body.is_empty() {
        body.add_paragraph(&words_in(&message["blocks"]));
    }
    add_files(&mut body, message);
    body
}

/// The messages that it shares or links to. Other attachments only preview its links.
pub fn forwards(message: &Value) -> Vec<Forward> {
    let shared = items(&message["attachments"])
        .iter()
        .filter(|it| is_shared(it));
    let forward = |shared: &Value| Forward {
        origin: text_of(&shared["author_name"]).or_else(|| text_of(&shared["author_subname"])),
        body: whole_body(shared),
    };
    shared.map(forward).collect()
}

/// A message that may be an app's, whose blocks and attachments are what it says.
pub fn whole_body(message: &Value) -> Body {
    let texts = [
        "pretext",
        "title",
        "title_link",
        "text",
        "fields",
        "image_url",
        "footer",
    ];
    let mut body = Body::of(joined(texts.map(|field| words_in(&message[field])), "\n"));
    let nested = items(&message["message_blocks"])
        .iter()
        .map(|it| &it["message"]);
    let blocks = [message]
        .into_iter()
        .chain(nested)
        .flat_map(|it| items(&it["blocks"]));
    let is_opaque = |it: &Value| matches!(string(&it["type"]), "data_visualization" | "file");
    if blocks.clone().any(is_opaque) {
        body.unread.push("a chart or an app's file");
    }
    // Rich text only repeats the text.
    let blocks = blocks.filter(|it| it["type"] != "rich_text" || body.text.is_empty());
    let more = Vec::from_iter(blocks.chain(items(&message["attachments"])).map(words_in));
    for words in more {
        if !body.text.contains(&words) {
            body.add_paragraph(&words);
        }
    }
    add_files(&mut body, message);
    body
}

fn is_shared(attachment: &Value) -> bool {
    attachment["is_share"] == true || attachment["is_msg_unfurl"] == true
}

fn is_table(block: &Value) -> bool {
    matches!(string(&block["type"]), "table" | "data_table")
}

fn words_in(value: &Value) -> String {
    match (value, string(&value["type"])) {
        (Value::String(text), _) => as_typed(text),
        (Value::Number(number), _) => number.to_string(),
        (Value::Array(values), _) => joined(values.iter().map(words_in), "\n"),
        _ if is_table(value) => {
            let row = |row| Vec::from_iter(items(row).iter().map(words_in));
            table(items(&value["rows"]).iter().map(row))
        }
        (_, "rich_text_section" | "rich_text_quote" | "rich_text_preformatted") => {
            items(&value["elements"]).iter().map(inline).collect()
        }
        (_, "layout") => words_in(&value["fallback"]),
        (_, "raw_text") => string(&value["text"]).into(),
        (_, "raw_number") => words_in(value.get("text").unwrap_or(&value["value"])),
        (Value::Object(_), _) => joined(SHOWN.map(|field| words_in(&value[field])), "\n"),
        _ => String::new(),
    }
}

fn inline(element: &Value) -> String {
    let field = |name: &str| string(&element[name]);
    match field("type") {
        "emoji" => format!(":{}:", field("name")),
        "user" => format!("<@{}>", field("user_id")),
        "channel" => format!("<#{}>", field("channel_id")),
        "date" => field("fallback").into(),
        _ => match (field("text"), field("url")) {
            (text, "") | ("", text) => text.into(),
            (text, url) => format!("[{text}]({url})"),
        },
    }
}

fn add_files(body: &mut Body, message: &Value) {
    for file in items(&message["files"]) {
        let url = text_of(&file["url_private_download"]).or_else(|| text_of(&file["url_private"]));
        let Some(reference) = url else {
            body.unread.push("a file that Slack withholds");
            continue;
        };
        let name = file["name"].as_str().unwrap_or("file");
        body.attachments.push(Attachment {
            name: with_extension(name, file["mimetype"].as_str()),
            size: file["size"].as_u64(),
            reference,
            is_voice: file["subtype"] == "slack_audio",
        });
    }
}
