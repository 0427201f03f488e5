//! What `signal-cli` does. The executable of that name (`fake/signal_cli.rs`) only passes lines to
//! and from here. A message that it has printed is never given out again.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

use super::board::{kind_of, units};
use super::{Act, Board, Facts, Note, Place, Quirk, Sent, Trouble, Who};
use crate::support::RUNTIME;

const ACCOUNT: &str = "+15550100";
/// Its JSON parser takes no longer string, and ends the program at one.
const MAX_STRING: usize = 20_000_000;
const MAX_EDITS: usize = 10;
const OWNER_NUMBER: &str = "+15550142";

pub static FACTS: Facts = Facts {
    name: "signal",
    tokens: &[],
    owner: "00000000-0000-4000-8000-000000000042",
    group: "Z3JvdXAvZ3JvdXA+Z3JvdXAgZ3JvdXAgZ3JvdXAgZ3I=",
};

struct Signal {
    board: Arc<Board>,
    /// The first note that has not been printed. Only one process can have the account open.
    account: Mutex<usize>,
}

pub fn serve(board: &Arc<Board>) -> String {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let fake = Arc::new(Signal {
        board: Arc::clone(board),
        account: Mutex::new(0),
    });
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let fake = Arc::clone(&fake);
            tokio::spawn(async move { fake.run(stream).await });
        }
    });
    address
}

impl Signal {
    async fn run(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let (reader, mut writer) = stream.into_split();
        let mut lines = BufReader::new(reader).lines();
        let mut tell = async |order: Value| writer.write_all(format!("{order}\n").as_bytes()).await;
        let args: Vec<String> =
            serde_json::from_str(&lines.next_line().await?.unwrap_or_default())?;
        let args = Vec::from_iter(args.iter().map(String::as_str));
        let keys = Path::new(args[1]).join("data/accounts.json");
        let is_linked = || keys.exists() && self.board.quirk() != Quirk::Revoked;
        match args[2..] {
            ["link", "-n", _] => {
                crate::support::write(&keys, "made-up-signal-keys");
                return tell(json!({"print": format!("sgnl://linkdevice?uuid=made-up&pub_key=made-up\nAssociated with: {ACCOUNT}"), "exit": 0})).await;
            }
            ["-o", "json", "listAccounts"] => {
                let accounts = json!(Vec::from_iter(
                    is_linked().then(|| json!({"number": ACCOUNT}))
                ));
                return tell(json!({"print": accounts.to_string(), "exit": 0})).await;
            }
            ["-a", ACCOUNT, "jsonRpc", "--receive-mode=manual", ..] => {}
            _ => self.board.offend(format!("{args:?}")),
        }

        let (mut next, mut changes) = (self.account.lock().await, self.board.changes());
        let (mut subscribed, mut printing) = (false, false);
        loop {
            // What is being printed is finished first.
            if !printing && !is_linked() {
                return tell(
                    json!({"complain": format!("User {ACCOUNT} is not registered."), "exit": 1}),
                )
                .await;
            }
            if !printing && self.board.quirk() == Quirk::Down {
                return tell(json!({"complain": "Connection closed unexpectedly", "exit": 3}))
                    .await;
            }
            let waiting = self
                .board
                .notes(*next)
                .into_iter()
                .find(|(_, note)| note.from != Who::Bot);
            if let Some((index, note)) = waiting.filter(|_| subscribed && !printing) {
                let params =
                    json!({"subscription": 0, "result": received(&self.board, index, &note)});
                tell(json!({"print": json!({"jsonrpc": "2.0", "method": "receive", "params": params}).to_string(), "note": index})).await?;
                printing = true;
            }
            let line = tokio::select! {
                _ = changes.changed() => continue,
                line = lines.next_line() => line?.ok_or(io::ErrorKind::UnexpectedEof)?,
            };
            if line.len() > MAX_STRING {
                return tell(json!({"complain": "StreamConstraintsException", "exit": 1})).await;
            }
            let request: Value = serde_json::from_str(&line)?;
            if request == "exit" {
                self.board.attempt("exit");
                continue;
            }
            if let Some(index) = request["printed"].as_u64() {
                (*next, printing) = (index as usize + 1, false);
                continue;
            }
            subscribed |= request["method"] == "subscribeReceive";
            let response = match self.call(request["method"].as_str().unwrap(), &request["params"])
            {
                Ok(result) => json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
                Err(error) => json!({"jsonrpc": "2.0", "id": request["id"], "error": error}),
            };
            tell(json!({"print": response.to_string()})).await?;
        }
    }

    fn note_at(&self, time: &Value) -> Option<usize> {
        self.board
            .find(|index, note| *time == timestamp(index, note))
    }

    fn send(&self, sent: Sent, params: &Value) -> Result<Value, Value> {
        match self.board.quirk() {
            Quirk::NewSafetyNumber => {
                let result =
                    json!({"recipientAddress": {"uuid": FACTS.owner}, "type": "IDENTITY_FAILURE"});
                return Err(failure(-4, json!([result])));
            }
            Quirk::NoFiles if sent.file.is_some() => return Err(failure(-32603, json!([]))),
            _ => {}
        }
        let (trouble, note) = match params.get("editTimestamp").map(|time| self.note_at(time)) {
            Some(None) => (Trouble::Rejection, 0),
            Some(Some(note)) => (self.board.revise(Some(note), sent), note),
            None => self.board.accept(sent),
        };
        let drafts = self.board.lock().drafts.clone();
        if drafts.iter().any(|draft| draft.texts.len() > 1 + MAX_EDITS) {
            self.board.offend("edited a message too often");
        }
        match trouble {
            Trouble::None => {
                let timestamp = timestamp(note, &self.board.note(note));
                Ok(json!({"timestamp": timestamp, "results": [{"type": "SUCCESS"}]}))
            }
            Trouble::RateLimit => Err(failure(
                -5,
                json!([{"type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": 1}]),
            )),
            Trouble::Rejection => Err(failure(-1, json!([]))),
            Trouble::Outage | Trouble::LostAnswer => {
                Err(failure(-1, json!([{"type": "NETWORK_FAILURE"}])))
            }
        }
    }

    fn call(&self, method: &str, params: &Value) -> Result<Value, Value> {
        let place = match (params["recipient"][0].as_str(), params["groupId"].as_str()) {
            (Some(user), None) if [FACTS.owner, OWNER_NUMBER, ACCOUNT].contains(&user) => {
                Some(Place::Direct)
            }
            (None, Some(group)) if group == FACTS.group => Some(Place::Group),
            _ => None,
        };
        let answer = match (method, place) {
            ("subscribeReceive", _) => Some(Ok(json!(0))),
            ("getAttachment", _) => self
                .board
                .file(params["id"].as_str().unwrap())
                .map(|bytes| Ok(json!({"data": BASE64_STANDARD.encode(bytes)}))),
            ("sendTyping", Some(place)) => {
                self.board.lock().typing.push(place);
                Some(Ok(json!({})))
            }
            ("getUserStatus", _) if params["recipient"] == json!([OWNER_NUMBER]) => Some(Ok(
                json!([{"number": OWNER_NUMBER, "uuid": FACTS.owner, "isRegistered": true}]),
            )),
            ("remoteDelete", Some(_)) => {
                self.board.delete(self.note_at(&params["targetTimestamp"]));
                Some(Ok(json!({"timestamp": 1})))
            }
            ("send", Some(place)) => message(params, place).map(|sent| self.send(sent, params)),
            _ => None,
        };
        answer.unwrap_or_else(|| {
            self.board
                .offend(format!("{method} {:.200}", params.to_string()));
            Err(failure(-32602, json!([])))
        })
    }
}

fn failure(code: i32, results: Value) -> Value {
    json!({"code": code, "message": "Failed to send message", "data": {"response": {"results": results}}})
}

fn message(params: &Value, place: Place) -> Option<Sent> {
    let text = params["message"].as_str().unwrap_or_default().to_owned();
    let style = |style: &Value| {
        let mut fields = style.as_str()?.split(':');
        let styled = units(
            &text,
            fields.next()?.parse().ok()?,
            fields.next()?.parse().ok()?,
        )?;
        Some((fields.next()?.to_lowercase(), styled))
    };
    let styles = params["textStyle"]
        .as_array()
        .into_iter()
        .flatten()
        .map(style)
        .collect::<Option<_>>()?;
    let file = match params["attachments"][0].as_str().map(Path::new) {
        Some(path) if path.ancestors().any(|it| it.ends_with("signal/data")) => return None,
        Some(path) => Some((path.file_name()?.to_str()?.to_owned(), fs::read(path).ok()?)),
        None => None,
    };
    let kind = file.as_ref().and_then(|(_, bytes)| kind_of(bytes));
    let (pings, previews) = (
        params.get("mention").is_some(),
        params.get("previewUrl").is_some(),
    );
    (text.len() <= 2000 && (file.is_some() || !text.is_empty())).then_some(Sent {
        place,
        text,
        styles,
        file,
        shown_as: kind.filter(|kind| *kind == "picture" || params["voiceNote"] == true),
        pings,
        previews,
        ..Sent::default()
    })
}

fn timestamp(index: usize, note: &Note) -> u64 {
    note.micros / 1000 + index as u64
}

fn ids(who: Who) -> (&'static str, &'static str) {
    match who {
        Who::Owner => (FACTS.owner, OWNER_NUMBER),
        Who::Stranger => ("00000000-0000-4000-8000-000000000099", "+15550199"),
        Who::Bot => ("00000000-0000-4000-8000-000000000100", ACCOUNT),
    }
}

fn received(board: &Board, index: usize, note: &Note) -> Value {
    let ((uuid, number), now) = (ids(note.from), timestamp(index, note));
    let time_of = |index| timestamp(index, &board.note(index));
    let mut envelope = json!({"sourceNumber": number, "sourceUuid": uuid, "timestamp": now});
    match board.quirk() {
        Quirk::HiddenNumber => envelope["sourceNumber"] = Value::Null,
        Quirk::NewSafetyNumber => {
            let exception =
                json!({"message": "Untrusted identity", "type": "UntrustedIdentityException"});
            return json!({"envelope": envelope, "account": ACCOUNT, "exception": exception});
        }
        _ => {}
    }
    let mut message =
        json!({"timestamp": now, "message": Some(&note.text).filter(|it| !it.is_empty())});
    if note.mentions_bot {
        message["message"] = format!("\u{fffc} {}", note.text).into();
        message["mentions"] = json!([{"number": ACCOUNT, "start": 0, "length": 1}]);
    }
    if note.place != Place::Direct {
        message["groupInfo"] = json!({"groupId": FACTS.group, "type": "DELIVER"});
    }
    if note.file.is_some() {
        let file = |(id, name, size)| json!({"id": id, "filename": name, "size": size});
        message["attachments"] = note.files(index).map(file).collect();
    }
    if let Some(of) = note.replies_to {
        let Note { from, text, .. } = board.note(of);
        message["quote"] = json!({"id": time_of(of), "authorUuid": ids(from).0, "authorNumber": ids(from).1, "text": text});
    }
    if let Act::Delete(of) = note.act {
        message["remoteDelete"] = json!({"timestamp": time_of(of)});
    }
    let message = note.with_fields(message);
    match note.act {
        Act::Edit(of) => {
            envelope["editMessage"] =
                json!({"targetSentTimestamp": time_of(of), "dataMessage": message})
        }
        _ => envelope["dataMessage"] = message,
    }
    if board.quirk() == Quirk::OwnAccount {
        let to = if note.from == Who::Owner {
            ACCOUNT
        } else {
            number
        };
        let mut sent = envelope
            .get("dataMessage")
            .cloned()
            .unwrap_or_else(|| json!({"editMessage": envelope["editMessage"]}));
        sent["destinationNumber"] = to.into();
        envelope = json!({"sourceNumber": ACCOUNT, "sourceUuid": ids(Who::Bot).0, "timestamp": now, "syncMessage": {"sentMessage": sent}});
    }
    json!({"envelope": envelope, "account": ACCOUNT})
}
