//! Link's session with one MCP server, in whichever revision of the protocol the server speaks.
//!
//! Up to 2025-11-25 a session begins with `initialize`. From 2026-07-28 there is no handshake, and
//! each request names its revision. A harness that knows only the old way gets the new one too.

use serde_json::{Value, json};

use crate::rpc::{self, Answer, Client};

const LEGACY: &str = "2025-11-25";
const MODERN: &str = "2026-07-28";
const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const INITIALIZE: &str = "initialize";
pub const DISCOVER: &str = "server/discover";

enum Revision {
    /// With its answer to `initialize`, which each of the harness's sessions is given.
    Legacy(Value),
    /// With its answer to `server/discover`.
    Modern(Value),
}

pub struct Session {
    client: Client,
    revision: Revision,
}

impl Session {
    /// The handshake is tried first, as some older servers exit on any other first request.
    pub async fn open(client: Client) -> Result<Self, rpc::Error> {
        let hello =
            json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client_info()});
        let revision = match client.call(INITIALIZE, hello).await {
            Ok(greeting) => {
                client.notify("notifications/initialized", &json!({}));
                Revision::Legacy(greeting)
            }
            Err(refusal) => {
                let discovered = client.call(DISCOVER, with_revision(json!({}))).await;
                Revision::Modern(discovered.map_err(|_| refusal)?)
            }
        };
        Ok(Self { client, revision })
    }

    pub fn is_open(&self) -> bool {
        self.client.why_closed().is_none()
    }

    pub async fn call(&self, method: &str, params: Value) -> Answer {
        let names_revision = params["_meta"].get(VERSION).is_some();
        match (&self.revision, method) {
            (Revision::Legacy(greeting), INITIALIZE) => Ok(greeting.clone()),
            // The first has the harness fall back to `initialize`. The second would wait for
            // notifications, which Link does not pass on.
            (Revision::Legacy(_), DISCOVER) | (_, "subscriptions/listen") => {
                Err(rpc::Error::method_not_found())
            }
            (Revision::Legacy(_), _) => self.client.call(method, params).await,
            (Revision::Modern(_), _) if names_revision => self.client.call(method, params).await,
            (Revision::Modern(discovered), INITIALIZE) => Ok(greeting(discovered, &params)),
            // The new revision has neither.
            (Revision::Modern(_), "ping" | "logging/setLevel") => Ok(json!({})),
            (Revision::Modern(_), _) => {
                let result = self.client.call(method, with_revision(params)).await?;
                if result["resultType"] == "input_required" {
                    return Err(rpc::Error::internal(
                        "the tool asks for input, which this harness cannot give it",
                    ));
                }
                Ok(result)
            }
        }
    }
}

fn client_info() -> Value {
    json!({"name": "lnk", "version": env!("CARGO_PKG_VERSION")})
}

/// Parameters of any other shape are left for the server to refuse.
fn with_revision(mut params: Value) -> Value {
    let meta = params
        .as_object_mut()
        .map(|params| params.entry("_meta").or_insert_with(|| json!({})));
    if let Some(meta @ Value::Object(_)) = meta {
        meta[VERSION] = MODERN.into();
        meta["io.modelcontextprotocol/clientInfo"] = client_info();
        meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
    }
    params
}

/// What a modern server would answer to `initialize`.
fn greeting(discovered: &Value, hello: &Value) -> Value {
    let server = discovered["_meta"].get("io.modelcontextprotocol/serverInfo");
    let asked = hello["protocolVersion"].as_str();
    let mut greeting = json!({
        "protocolVersion": asked.map_or(LEGACY, |asked| asked.min(LEGACY)),
        "capabilities": discovered["capabilities"],
        "serverInfo": server.cloned().unwrap_or_else(client_info),
    });
    if let Some(instructions) = discovered.get("instructions") {
        greeting["instructions"] = instructions.clone();
    }
    greeting
}
