//! What the user is told when a model is accepted.

use std::fmt;
use std::sync::Arc;

use lnk_agent::model::Profile;

use crate::local::Ready;
use crate::model_info::KeyRefused;

/// What the user should know of a model that was accepted.
pub enum Remark {
    LastSavedKey { profile: Arc<Profile>, url: String },
    SavedKeyRefused(KeyRefused),
    NotListed { id: String, similar: String },
    Served(Box<Ready>),
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LastSavedKey { profile, url } => write!(
                f,
                "The agent takes the {} key that was saved last, for {url}. Set {} to give it another.",
                profile.title,
                profile.key_variable()
            ),
            Self::SavedKeyRefused(refusal) => {
                write!(f, "warning: the saved key no longer works: {refusal}")
            }
            Self::NotListed { id, similar } => write!(
                f,
                "warning: the provider does not list {id}; did you mean {similar}?"
            ),
            Self::Served(ready) => {
                let Ready {
                    server,
                    model,
                    window,
                } = &**ready;
                let name = &model.id;
                match (&model.remote_host, model.window) {
                    (Some(host), _) => write!(
                        f,
                        "warning: {name} is a cloud model: {server} sends every prompt on to {host}."
                    ),
                    (None, Some(_)) => {
                        write!(
                            f,
                            "{name} runs on {server}, with a window of {window} tokens."
                        )
                    }
                    (None, None) => write!(
                        f,
                        "warning: {server} does not say what window {name} has, so {window} tokens are assumed; \
                         correct that with `lnk agent config set context_window TOKENS`"
                    ),
                }
            }
        }
    }
}
