//! JSON-RPC 2.0 messages. ACP has no batches.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Error;

pub(super) enum Message {
    /// A request, or without an id a notification.
    Call {
        id: Option<Value>,
        method: String,
        params: Value,
    },
    Response {
        id: Value,
        result: Result<Value, Failure>,
    },
}

impl Message {
    /// The error is what to tell the sender.
    pub fn parse(line: &str) -> Result<Self, Failure> {
        let invalid = || Failure::new(-32600, "Invalid request".into());
        let value = serde_json::from_str(line);
        let value = value.map_err(|_| Failure::new(-32700, "Parse error".into()))?;
        let Value::Object(mut fields) = value else {
            return Err(invalid());
        };
        let [id, method, params, result, error] =
            ["id", "method", "params", "result", "error"].map(|name| fields.remove(name));
        let result = match (method, result, error.filter(|it| !it.is_null())) {
            (Some(Value::String(method)), ..) => {
                let params = params.unwrap_or_default();
                return Ok(Self::Call { id, method, params });
            }
            // A caller must hear of a failure, whatever its shape.
            (None, _, Some(error)) => Err(Failure::deserialize(&error)
                .unwrap_or_else(|_| Failure::internal(error.to_string()))),
            // JavaScript leaves out a result that is `undefined`.
            (None, result, None) if id.is_some() => Ok(result.unwrap_or_default()),
            _ => return Err(invalid()),
        };
        let id = id.unwrap_or_default();
        Ok(Self::Response { id, result })
    }

    pub fn into_line(self) -> String {
        let mut fields = Map::new();
        let mut set = |name: &str, value| drop(fields.insert(name.into(), value));
        set("jsonrpc", "2.0".into());
        match self {
            Self::Call { id, method, params } => {
                if let Some(id) = id {
                    set("id", id);
                }
                set("method", method.into());
                if !params.is_null() {
                    set("params", params);
                }
            }
            Self::Response { id, result } => {
                set("id", id);
                match result {
                    Ok(result) => set("result", result),
                    Err(failure) => set("error", json!(failure)),
                }
            }
        }
        format!("{}\n", Value::Object(fields))
    }
}

/// The error object of a response.
#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    code: i64,
    message: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    data: Value,
}

impl Failure {
    fn new(code: i64, message: String) -> Self {
        let data = Value::Null;
        Self {
            code,
            message,
            data,
        }
    }

    pub fn method_not_found() -> Self {
        Self::new(-32601, "Method not found".into())
    }

    pub fn internal(reason: String) -> Self {
        Self::new(-32603, reason)
    }
}

impl From<Failure> for Error {
    fn from(Failure { message, data, .. }: Failure) -> Self {
        // Agents tend to say "Internal error" and put the reason in `data`.
        Self::Refused(match data.get("details").unwrap_or(&data) {
            Value::Null => message,
            Value::String(reason) => format!("{message}: {reason}"),
            reason => format!("{message}: {reason}"),
        })
    }
}
