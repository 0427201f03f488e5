//! Reading the harness's requests, in a bounded amount of memory.

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

pub const MAX_BODY_BYTES: u32 = 64 << 20;
/// A parsed value takes about a hundred bytes, however few it is written in.
const MAX_VALUES: u32 = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum BadRequest {
    #[error("the request is larger than 64 MiB")]
    TooLarge,
    #[error("the request has more than a million JSON values")]
    TooManyValues,
    #[error("the request broke off")]
    BrokeOff,
    #[error("the request is not a JSON object")]
    NotAnObject,
}

impl BadRequest {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge | Self::TooManyValues => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BrokeOff | Self::NotAnObject => StatusCode::BAD_REQUEST,
        }
    }
}

/// Room for two of the largest requests. One that does not fit waits, unread.
pub struct Intake {
    bytes: Semaphore,
    values: Semaphore,
}

/// A request's share of the room, for as long as it is in memory.
pub struct Room<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Default for Intake {
    fn default() -> Self {
        Self {
            bytes: Semaphore::new(2 * MAX_BODY_BYTES as usize),
            values: Semaphore::new(2 * MAX_VALUES as usize),
        }
    }
}

impl Intake {
    pub async fn read(&self, mut body: Incoming) -> Result<(Value, Room<'_>), BadRequest> {
        let announced = body.size_hint().exact().unwrap_or(MAX_BODY_BYTES.into());
        let announced = at_most(MAX_BODY_BYTES, announced).ok_or(BadRequest::TooLarge)?;
        // Acquiring fails only on a closed semaphore, and these are never closed.
        let reserved = self.bytes.acquire_many(announced).await.ok();
        let mut json = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| BadRequest::BrokeOff)?;
            json.extend_from_slice(&frame.into_data().unwrap_or_default());
            at_most(announced, json.len()).ok_or(BadRequest::TooLarge)?;
        }
        let bytes = reserved.and_then(|mut permit| permit.split(json.len()));
        let values = at_most(MAX_VALUES, count_values(&json)).ok_or(BadRequest::TooManyValues)?;
        let room = Room {
            _permits: [bytes, self.values.acquire_many(values).await.ok()],
        };
        match serde_json::from_slice(&json) {
            Ok(request @ Value::Object(_)) => Ok((request, room)),
            _ => Err(BadRequest::NotAnObject),
        }
    }
}

fn at_most(limit: u32, count: impl TryInto<u32>) -> Option<u32> {
    count.try_into().ok().filter(|count| *count <= limit)
}

/// Each value but the first comes after a bracket or a comma that is not in a string.
fn count_values(json: &[u8]) -> usize {
    let (mut values, mut in_string, mut is_escaped) = (1, false, false);
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' | b',' if !in_string => values += 1,
            _ => {}
        }
    }
    values
}
