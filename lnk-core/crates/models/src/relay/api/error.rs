//! The errors that providers state, in any dialect.

use serde_json::Value;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ApiError {
    pub message: String,
    /// Its type and codes, separated by spaces.
    pub codes: String,
    /// The HTTP status that it names itself.
    pub status: Option<u16>,
}

impl ApiError {
    /// The error that a reply or a streamed event reports, if it reports one.
    pub fn find(reply: &Value) -> Option<Self> {
        let places = [
            &reply["error"],
            &reply["response"]["error"],
            &reply["choices"][0]["error"],
        ];
        let error = places.into_iter().find(|error| !error.is_null());
        let error = error.or(Some(reply).filter(|_| reply["type"] == "error"))?;
        let message = error["message"].as_str().or(error.as_str());
        let mut message = message.map_or_else(|| error.to_string(), str::to_owned);
        // OpenRouter often says only that its own provider failed, and keeps the reason here.
        let details = &error["metadata"];
        if let Some(raw) = details["raw"].as_str() {
            let inner = serde_json::from_str(raw)
                .ok()
                .and_then(|it| Self::find(&it));
            message.extend([": ", inner.as_ref().map_or(raw, |it| &it.message)]);
        }
        let codes = [&error["type"], &error["code"], &details["error_type"]];
        Some(Self {
            message,
            codes: Vec::from_iter(codes.into_iter().filter_map(Value::as_str)).join(" "),
            status: error["code"].as_u64().and_then(|it| it.try_into().ok()),
        })
    }
}
