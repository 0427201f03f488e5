//! One module for each chat service, and what they share.

mod discord;
mod markdown;
pub mod signal;
mod slack;
mod telegram;
mod web;

use std::time::Duration;

use lnk_agent::config::Service;
use strum::IntoEnumIterator;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::messenger::ServiceProfile;
use crate::retry::past_rate_limits;

pub trait ServiceExt {
    fn profile(self) -> &'static ServiceProfile;
}

impl ServiceExt for Service {
    fn profile(self) -> &'static ServiceProfile {
        match self {
            Self::Telegram => &telegram::PROFILE,
            Self::Slack => &slack::PROFILE,
            Self::Discord => &discord::PROFILE,
            Self::Signal => &signal::PROFILE,
        }
    }
}

/// The environment variables that can hold a bot's token.
pub fn token_variables() -> impl Iterator<Item = &'static str> {
    Service::iter()
        .flat_map(|service| service.profile().tokens)
        .map(|token| token.variable)
}

/// Renews a typing indicator, which the quickest service drops after five seconds.
async fn keep_typing<T, F: Future<Output = Result<T>>>(
    done: &CancellationToken,
    renew: impl Fn() -> F,
) {
    let typing = async {
        loop {
            past_rate_limits(&renew).await.ok();
            sleep(Duration::from_secs(4)).await;
        }
    };
    done.run_until_cancelled::<_>(typing).await.unwrap_or(());
}

/// A string or a number from a service's JSON, as text.
fn text_of(value: &serde_json::Value) -> Option<String> {
    value
        .as_str()
        .map(String::from)
        .or_else(|| value.as_number().map(ToString::to_string))
}

/// The items of an array that may be absent.
fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The string in a service's JSON, which is empty if there is none.
fn string(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_number(id: &str) -> bool {
    id.bytes().all(|byte| byte.is_ascii_digit()) && id.parse::<i64>().is_ok()
}
