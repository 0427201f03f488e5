//! Reading JSON that may have any shape, and writing it.

use serde_json::Value;

/// The items of an array. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A string. Anything else is empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// One string, or a list of them.
pub fn strings(value: &Value) -> Vec<String> {
    let all = items(value).iter().chain([value]);
    all.filter_map(Value::as_str).map(str::to_owned).collect()
}

/// A list, or null in place of an empty one, which many providers refuse.
pub fn if_any(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    let items = Vec::from_iter(items.into_iter().map(Into::into));
    if items.is_empty() {
        Value::Null
    } else {
        Value::Array(items)
    }
}

pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// The events of a stream in any API's framing, from the lines that are wanted.
pub fn events(stream: &[u8], is_wanted: impl Fn(&[u8]) -> bool) -> impl Iterator<Item = Value> {
    let lines = stream.split(|byte| *byte == b'\n');
    lines
        .filter(move |line| is_wanted(line))
        .filter_map(|line| serde_json::from_slice(line.strip_prefix(b"data:").unwrap_or(line)).ok())
}

/// Server-sent events, each named after its `type`.
pub fn named_events(events: impl IntoIterator<Item = Value>) -> String {
    let event = |event: Value| format!("event: {}\ndata: {event}\n\n", text(&event["type"]));
    events.into_iter().map(event).collect()
}

pub fn fresh_id(prefix: &str) -> String {
    format!("{prefix}{:016x}", rand::random::<u64>())
}
