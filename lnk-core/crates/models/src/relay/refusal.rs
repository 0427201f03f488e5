//! A call that brought no answer: why, and who can do something about it.

use std::time::Duration;

use hyper::StatusCode;

use super::api::ApiError;

const WORKSPACE: &str = "anthropic-workspace-id";
/// How providers say that the account cannot be used. Some say so with a 400 or a 429.
const ACCOUNT: [&str; 11] = [
    "authentication_error",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "credit balance",
    "insufficient_quota",
    "invalid_api_key",
    "organization has been disabled",
    "spend limit",
    "api usage limits",
    WORKSPACE,
];
/// How providers and local servers say that a conversation has outgrown the window. Only one that
/// says so with an odd status needs to be listed.
const OVERFLOW: [&str; 8] = [
    "prompt is too long",
    "input is too long",
    "context length",
    "context_length",
    "context window",
    "context limit",
    "context size",
    "too many tokens",
];
const ATTACHMENT: [&str; 6] = [
    "image",
    "multimodal",
    "multi-modal",
    " vision",
    "pdf",
    "audio input",
];
/// Where one provider of Chat Completions keeps its reasoning. Another may refuse the field.
pub const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning_details", "extra_content"];
const SIZE: [&str; 5] = ["exceed", "too large", "too_large", "dimension", "maximum"];
/// Parts of the codes that stand for a status in a stream, whose own status is 200.
const BUSY_CODES: [&str; 7] = [
    "api_error",
    "overloaded",
    "rate_limit",
    "server",
    "slow_down",
    "timeout",
    "unavailable",
];
const REQUEST_CODES: [&str; 4] = ["invalid_", "policy", "too_l", "unprocessable"];
/// A gateway that fails after this long has probably given up on a model that was at work.
const SLOW_FAILURE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The provider objects to what is in the request, which the harness may put right.
    Request,
    /// A rate limit, an overload or an outage.
    Busy,
    /// No connection was made.
    Unreachable,
    /// The provider may have done the work, and will then bill it.
    Interrupted,
    /// Nothing that the harness or a wait can mend, such as the key or the credit.
    Permanent,
}

/// A provider's complaint as it came, but for the key.
#[derive(Debug)]
pub struct Verbatim {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: String,
}

#[derive(Debug)]
pub struct Refusal {
    pub kind: Kind,
    /// `None` when the provider was not reached, or failed after its 200.
    pub status: Option<StatusCode>,
    pub reason: String,
    pub retry_after: Option<Duration>,
    pub verbatim: Option<Verbatim>,
    /// The reason and the codes, in lower case.
    words: String,
}

impl Refusal {
    pub fn new(kind: Kind, reason: String) -> Self {
        Self {
            kind,
            status: None,
            words: reason.to_lowercase(),
            reason,
            retry_after: None,
            verbatim: None,
        }
    }

    /// An error that the provider states, with an HTTP status or inside a reply, `took` this long
    /// after the request.
    pub fn stated(
        error: ApiError,
        status: Option<StatusCode>,
        retry_after: Option<Duration>,
        took: Duration,
    ) -> Self {
        let mut refusal = Self {
            status,
            retry_after,
            words: format!("{} {}", error.message, error.codes).to_lowercase(),
            ..Self::new(Kind::Permanent, error.message)
        };
        let has_code = |codes: &[&str]| codes.iter().any(|code| error.codes.contains(code));
        refusal.kind = match status.map(|it| it.as_u16()).or(error.status) {
            _ if refusal.says(&ACCOUNT) => Kind::Permanent,
            Some(400 | 413 | 422) => Kind::Request,
            Some(408 | 429) => Kind::Busy,
            // OpenRouter's, while calls that are running hold the credit.
            Some(402) if retry_after.is_some() => Kind::Busy,
            Some(403) if has_code(&["policy"]) => Kind::Request,
            Some(401..=403) => Kind::Permanent,
            _ if refusal.is_overflow() || refusal.says(&ATTACHMENT) => Kind::Request,
            Some(504 | 524) if status.is_some() => Kind::Interrupted,
            Some(500 | 502 | 520) if status.is_some() && took > SLOW_FAILURE => Kind::Interrupted,
            Some(500 | 502..) => Kind::Busy,
            None if has_code(&BUSY_CODES) => Kind::Busy,
            None if has_code(&REQUEST_CODES) => Kind::Request,
            _ => Kind::Permanent,
        };
        refusal
    }

    pub fn lacks_workspace(&self) -> bool {
        self.says(&[WORKSPACE])
    }

    pub fn is_overflow(&self) -> bool {
        self.says(&OVERFLOW)
    }

    /// Whether it is about the kind of an attachment, which no harness mends by making it smaller.
    pub fn is_unusable_attachment(&self) -> bool {
        self.says(&ATTACHMENT) && !self.says(&SIZE)
    }

    /// Whether it is about reasoning that was signed or encrypted for another prompt or key.
    pub fn is_stale_reasoning(&self) -> bool {
        (self.says(&["signature"]) && self.says(&["thinking"]))
            || self.says(&["invalid_encrypted_content"])
            || self.says(&REASONING_FIELDS)
    }

    pub(super) fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_is_sorted_by_who_can_mend_it() {
        let moderated = json!({"error_type": "content_policy_violation"});
        for (status, seconds, error, kind) in [
            (400, 0, json!({"message": "Unheard of"}), Kind::Request),
            (
                400,
                0,
                json!({"message": "Your credit balance is too low"}),
                Kind::Permanent,
            ),
            (
                403,
                0,
                json!({"message": "Flagged", "metadata": moderated}),
                Kind::Request,
            ),
            (
                403,
                0,
                json!({"message": "Not in your region"}),
                Kind::Permanent,
            ),
            (
                404,
                0,
                json!({"message": "No endpoints support image input"}),
                Kind::Request,
            ),
            (
                429,
                0,
                json!({"message": "Too many tokens a minute"}),
                Kind::Busy,
            ),
            (
                429,
                0,
                json!({"code": "insufficient_quota"}),
                Kind::Permanent,
            ),
            (
                500,
                0,
                json!("the input exceeds the context length"),
                Kind::Request,
            ),
            (502, 1, json!("Bad gateway"), Kind::Busy),
            (502, 90, json!("Bad gateway"), Kind::Interrupted),
            (504, 1, json!("Gateway timeout"), Kind::Interrupted),
            (200, 0, json!({"type": "overloaded_error"}), Kind::Busy),
            (200, 0, json!({"code": 429}), Kind::Busy),
            (200, 0, json!({"code": "invalid_prompt"}), Kind::Request),
            (200, 0, json!("out of memory"), Kind::Permanent),
        ] {
            let stated = ApiError::find(&json!({"error": error})).unwrap();
            let status = StatusCode::from_u16(status)
                .ok()
                .filter(|it| !it.is_success());
            let refusal = Refusal::stated(stated, status, None, Duration::from_secs(seconds));
            assert_eq!(refusal.kind, kind, "{status:?} {error}");
        }
    }
}
