//! The HTTP API.

mod events;
mod gateway;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use self::events::{message, snowflake, user};
use self::gateway::Session;
use super::board::kind_of;
use super::web::{Call, items, menu, reply, within};
use super::{Act, Board, Facts, Place, Quirk, Sent, Trouble, Who};

const TOKEN: &str = "NzAwMA.made-up.discord-token";
const BOT: &str = "7000";
const DIRECT: &str = "301";
const GROUP: &str = "500";
const THREAD: &str = "507";
const GUILD: &str = "900";

pub static FACTS: Facts = Facts {
    name: "discord",
    tokens: &[("DISCORD_BOT_TOKEN", TOKEN)],
    owner: "42",
    group: GROUP,
};

struct Discord {
    board: Arc<Board>,
    sessions: Mutex<Vec<Session>>,
    /// Each with the index of its note.
    nonces: Mutex<HashMap<String, usize>>,
}

pub fn serve(board: &Arc<Board>) -> String {
    super::web::serve(
        board,
        Discord {
            board: Arc::clone(board),
            sessions: Mutex::default(),
            nonces: Mutex::default(),
        },
        answer,
    ) + "/api/v10"
}

async fn answer(fake: Arc<Discord>, call: Call) -> Response {
    let board = &fake.board;
    if call.path.starts_with("/gateway") && call.get("v") == "10" {
        return call.upgrade(async move |socket| fake.talk(socket).await.is_ok());
    }
    if let Some(index) = call.path.strip_prefix("/attachments/") {
        if !call.header("authorization").is_empty() {
            board.offend("sent the token for an attachment");
        }
        return board.file(index).unwrap().into_response();
    }
    if !call.header("user-agent").starts_with("DiscordBot (")
        || call.headers.get_all("user-agent").iter().count() > 1
    {
        board.offend("no DiscordBot user agent");
    }
    if call.header("authorization") != format!("Bot {TOKEN}") || board.quirk() == Quirk::Revoked {
        return reply(401, json!({"message": "401: Unauthorized", "code": 0}));
    }
    let path = call.path.replace("%40", "@");
    match (
        call.method.as_str(),
        &Vec::from_iter(path.split('/').skip(3))[..],
    ) {
        ("GET", ["users", "@me"]) => reply(200, user(Who::Bot)),
        ("GET", ["applications", "@me"]) => reply(200, json!({"id": "7001", "name": "link"})),
        ("PUT", ["applications", "7001", "commands"]) => match menu(&call.params, "name", 100) {
            Some(menu) => {
                board.lock().menu = menu;
                reply(200, call.params.clone())
            }
            None => fake.offended(&call.params),
        },
        ("POST", ["interactions", _, token, "callback"]) => fake.respond(token, &call.params),
        ("PATCH" | "DELETE", ["channels", channel, "messages", id]) => {
            fake.change(place(channel), id, &call)
        }
        ("GET", ["gateway", "bot"]) => {
            let left = if board.quirk() == Quirk::FewIdentifiesLeft {
                3
            } else {
                1000 - board.attempts("identify").len()
            };
            let limit = json!({"total": 1000, "remaining": left, "reset_after": 3_600_000, "max_concurrency": 1});
            reply(
                200,
                json!({"url": call.url("ws", "/gateway"), "shards": 1, "session_start_limit": limit}),
            )
        }
        ("POST", ["users", "@me", "channels"]) if call.get("recipient_id") == FACTS.owner => reply(
            200,
            json!({"id": DIRECT, "type": 1, "recipients": [user(Who::Owner)]}),
        ),
        ("GET", ["channels", GROUP]) => reply(
            200,
            json!({"id": GROUP, "type": 0, "guild_id": GUILD, "parent_id": "800"}),
        ),
        ("GET", ["channels", THREAD]) => reply(
            200,
            json!({"id": THREAD, "type": 11, "guild_id": GUILD, "parent_id": GROUP}),
        ),
        ("GET", ["channels", channel, "messages"]) => fake.history(channel, &call),
        ("POST", ["channels", channel @ (DIRECT | GROUP | THREAD), "typing"]) => {
            board.lock().typing.push(place(channel));
            StatusCode::NO_CONTENT.into_response()
        }
        ("POST", ["channels", channel @ (DIRECT | GROUP | THREAD), "messages"]) => {
            fake.take(place(channel), &call)
        }
        _ => {
            board.offend(format!("{} {path}", call.method));
            reply(404, json!({"message": "404: Not Found", "code": 0}))
        }
    }
}

impl Discord {
    /// The messages that come next after `after`, newest first.
    fn history(&self, channel: &str, call: &Call) -> Response {
        let (after, limit) = (
            call.get("after").parse().unwrap_or(0),
            call.get("limit").parse().unwrap_or(50).min(100),
        );
        let notes = self.board.notes(0);
        let newer = notes
            .iter()
            .filter(|(_, note)| note.act == Act::Post && snowflake(note) > after)
            .map(|(index, note)| message(&self.board, *index, note));
        let mut page = Vec::from_iter(
            newer
                .filter(|message| message["channel_id"] == channel)
                .take(limit),
        );
        page.iter_mut()
            .for_each(|message| drop(message.as_object_mut().unwrap().remove("guild_id")));
        page.reverse();
        reply(200, page.into())
    }

    fn take(&self, place: Place, call: &Call) -> Response {
        let body =
            serde_json::from_str(&call.get("payload_json")).unwrap_or_else(|_| call.params.clone());
        let nonce = body["nonce"].as_str().unwrap_or_default().to_owned();
        let Some(sent) = sent(place, &body, call).filter(|_| nonce.len() <= 25) else {
            return self.offended(&body);
        };
        match (self.board.quirk(), sent.file.is_some(), sent.shown_as) {
            (Quirk::NoFiles, true, _) => {
                return reply(
                    403,
                    json!({"message": "Missing Permissions", "code": 50013}),
                );
            }
            (Quirk::NoVoiceNotes, _, Some("voice")) => {
                return reply(
                    400,
                    json!({"message": "Cannot send voice messages in this channel", "code": 50173}),
                );
            }
            _ => {}
        }
        let mut nonces = self.nonces.lock().unwrap();
        let (trouble, note) = match nonces.get(&nonce).filter(|_| body["enforce_nonce"] == true) {
            Some(note) => (Trouble::None, *note),
            None => self.board.accept(sent),
        };
        if matches!(trouble, Trouble::None | Trouble::LostAnswer) {
            nonces.insert(nonce, note);
        }
        self.outcome(trouble, note)
    }

    fn change(&self, place: Place, id: &str, call: &Call) -> Response {
        let note = self.board.find(|_, note| snowflake(note).to_string() == id);
        match (call.method.as_str(), note, sent(place, &call.params, call)) {
            ("DELETE", ..) if self.board.delete(note) => StatusCode::NO_CONTENT.into_response(),
            ("DELETE", ..) => reply(404, json!({"message": "Unknown Message", "code": 10008})),
            // An edit can set no flag but the one that hides previews.
            (_, Some(index), Some(sent)) if call.params["flags"] == 4 => {
                self.outcome(self.board.revise(note, sent), index)
            }
            _ => self.offended(&call.params),
        }
    }

    /// The token is the index of the interaction's note.
    fn respond(&self, token: &str, response: &Value) -> Response {
        let note = self.board.note(token.parse().unwrap());
        match (response["type"].as_u64(), note.act) {
            (Some(7), Act::Press(of)) if response["data"]["components"] == json!([]) => {
                self.board.lock().cleared.push(of);
            }
            (Some(4), _) if within(&response["data"]["content"], 2000).is_some() => {}
            _ => return self.offended(response),
        }
        StatusCode::NO_CONTENT.into_response()
    }

    fn outcome(&self, trouble: Trouble, note: usize) -> Response {
        match trouble {
            Trouble::None => reply(200, message(&self.board, note, &self.board.note(note))),
            Trouble::RateLimit => {
                let limit = json!({"message": "You are being rate limited.", "retry_after": 1.0, "global": false});
                ([("retry-after", "1")], reply(429, limit)).into_response()
            }
            Trouble::Rejection => invalid(),
            Trouble::Outage | Trouble::LostAnswer => reply(502, json!({})),
        }
    }

    fn offended(&self, body: &Value) -> Response {
        self.board.offend(format!("sent {:.300}", body.to_string()));
        invalid()
    }
}

fn invalid() -> Response {
    reply(400, json!({"message": "Invalid Form Body", "code": 50035}))
}

/// `None` if Discord would not take it.
fn sent(place: Place, body: &Value, call: &Call) -> Option<Sent> {
    let text = body["content"].as_str().unwrap_or_default().to_owned();
    let (file, flags) = (
        call.files.get("files[0]").cloned(),
        body["flags"].as_u64().unwrap_or(0),
    );
    let (rows, about) = (items(&body["components"]), &body["attachments"][0]);
    let is_voice = flags & 1 << 13 != 0;
    let is_whole_voice = text.is_empty()
        && call.media_type.starts_with("audio/")
        && about["duration_secs"].as_f64() > Some(0.0)
        && about["waveform"].is_string();
    let is_valid = text.chars().count() <= 2000
        && (!text.trim().is_empty() || file.is_some())
        && (!is_voice || is_whole_voice)
        && rows.len() <= 5
        && rows
            .iter()
            .all(|row| (1..=5).contains(&items(&row["components"]).len()));
    let button = |it: &Value| Some((within(&it["label"], 80)?, within(&it["custom_id"], 100)?));
    let buttons = rows
        .iter()
        .flat_map(|row| items(&row["components"]))
        .map(button);
    let kind = file.as_ref().and_then(|(_, bytes)| kind_of(bytes));
    is_valid.then_some(Sent {
        place,
        text,
        file,
        shown_as: kind.filter(|kind| *kind == "picture" || is_voice),
        buttons: buttons.collect::<Option<_>>()?,
        pings: body["allowed_mentions"] != json!({"parse": []}),
        previews: flags & 4 == 0 && !is_voice,
        ..Sent::default()
    })
}

fn place(channel: &str) -> Place {
    match channel {
        GROUP => Place::Group,
        THREAD => Place::Thread,
        _ => Place::Direct,
    }
}
