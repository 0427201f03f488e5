//! What `signal-cli` does. The executable of that name (`fake/signal_cli.rs`) only passes lines to
//! and from here. A message that it has printed is never given out again.

use std::io;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

use super::board::units;
use super::{Board, Facts, Note, Place, Quirk, Sent, Trouble, Who};
use crate::support::RUNTIME;

const ACCOUNT: &str = "+15550100";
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
        let keys = std::path::Path::new(args[1]).join("data/accounts.json");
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
                let params = json!({"subscription": 0, "result": {"envelope": envelope(index, &note), "account": ACCOUNT}});
                tell(json!({"print": json!({"jsonrpc": "2.0", "method": "receive", "params": params}).to_string(), "note": index})).await?;
                printing = true;
            }
            let line = tokio::select! {
                _ = changes.changed() => continue,
                line = lines.next_line() => line?.ok_or(io::ErrorKind::UnexpectedEof)?,
            };
            let request: Value = serde_json::from_str(&line)?;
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

    fn call(&self, method: &str, params: &Value) -> Result<Value, Value> {
        let place = match (params["recipient"][0].as_str(), params["groupId"].as_str()) {
            (Some(user), None) if [FACTS.owner, OWNER_NUMBER].contains(&user) => {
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
            ("send", Some(place)) => {
                message(params, place).map(|sent| match self.board.accept(sent) {
                    Trouble::None => Ok(json!({"timestamp": 1, "results": [{"type": "SUCCESS"}]})),
                    Trouble::RateLimit => Err(failure(
                        -5,
                        json!([{"type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": 1}]),
                    )),
                    Trouble::Rejection => Err(failure(-1, json!([]))),
                    Trouble::Outage | Trouble::LostAnswer => {
                        Err(failure(-1, json!([{"type": "NETWORK_FAILURE"}])))
                    }
                })
            }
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
    let file = params["attachments"][0].as_str().and_then(|uri| {
        let (name, data) = uri
            .strip_prefix("data:")?
            .split_once(";filename=")?
            .1
            .split_once(";base64,")?;
        Some((name.to_owned(), BASE64_STANDARD.decode(data).ok()?))
    });
    let (pings, previews) = (
        params.get("mention").is_some(),
        params.get("previewUrl").is_some(),
    );
    (text.len() <= 2000 && (file.is_some() || !text.is_empty())).then_some(Sent {
        place,
        text,
        styles,
        file,
        pings,
        previews,
    })
}

fn envelope(index: usize, note: &Note) -> Value {
    let (uuid, number) = if note.from == Who::Owner {
        (FACTS.owner, OWNER_NUMBER)
    } else {
        ("00000000-0000-4000-8000-000000000099", "+15550199")
    };
    let timestamp = note.micros / 1000 + index as u64;
    let mut message = json!({"timestamp": timestamp, "message": note.text});
    if note.mentions_bot {
        message["message"] = format!("\u{fffc} {}", note.text).into();
        message["mentions"] = json!([{"number": ACCOUNT, "start": 0, "length": 1}]);
    }
    if note.place != Place::Direct {
        message["groupInfo"] = json!({"groupId": FACTS.group, "type": "DELIVER"});
    }
    if let Some((name, bytes)) = &note.file {
        message["attachments"] =
            json!([{"id": index.to_string(), "filename": name, "size": bytes.len()}]);
    }
    json!({"source": number, "sourceNumber": number, "sourceUuid": uuid, "timestamp": timestamp, "dataMessage": message})
}
