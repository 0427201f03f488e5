//! Why an agent has no key that it can use.

use std::sync::Arc;

use crate::model::{Profile, ProviderError};
use crate::secrets::SecretError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum KeyError {
    #[error("there is no key for {}", .0.title)]
    #[diagnostic(code(not_found), help("set {} and run `lnk agent start`, or try it without a key: `lnk agent start --model echo`", _0.key_variable()))]
    Missing(Arc<Profile>),
    #[error("the {} key is empty, or holds a space or a character that no key has", .0.title)]
    #[diagnostic(code(invalid), help("copy it again from {}", _0.key_page))]
    Malformed(Arc<Profile>),
    #[error("that is the sign-in token of a subscription, not an API key of {}, and Link cannot use a subscription", .0.title)]
    #[diagnostic(code(unsupported), help("make an API key at {}, and set {} to it", _0.key_page, _0.key_variable()))]
    Subscription(Arc<Profile>),
    #[error(
        "GOOGLE_APPLICATION_CREDENTIALS does not name the key file of a service account: {reason}"
    )]
    #[diagnostic(code(invalid), help("make a service account and a JSON key for it at {}", profile.key_page))]
    NoServiceAccount {
        profile: Arc<Profile>,
        reason: String,
    },
    #[error("{} also needs {variable}", profile.title)]
    #[diagnostic(code(needs_input), help("set {variable} together with the key"))]
    Incomplete {
        profile: Arc<Profile>,
        variable: String,
    },
    #[error("{0} holds a space or a character that no id has")]
    #[diagnostic(code(invalid))]
    BadAccount(String),
    #[error("{0} is not an http or https address")]
    #[diagnostic(code(invalid))]
    BadAddress(String),
    #[error("the {} key was saved for {saved}, and is sent nowhere else", profile.title)]
    #[diagnostic(code(denied), help("unset {}, or set {} to the key for that address", profile.url_variable(), profile.key_variable()))]
    OtherAddress {
        profile: Arc<Profile>,
        saved: String,
    },
    #[error("{variable} holds a new key, and Link cannot tell which address it is for")]
    #[diagnostic(code(needs_input), help("set {} to the agent's address, {saved}, or to {}'s own, {own}; or unset {variable}", profile.url_variable(), profile.title))]
    WhichAddress {
        profile: Arc<Profile>,
        variable: String,
        saved: String,
        own: String,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Provider(#[from] ProviderError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] SecretError),
}
