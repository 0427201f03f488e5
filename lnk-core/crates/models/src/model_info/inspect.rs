//! Asking a provider about a key, an address and a model. No request has a body, so none costs anything.

use std::time::Duration;

use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE};
use hyper::{Method, StatusCode};
use link_plugin::manifest::Dialect;
use lnk_agent::keys::Credential;
use lnk_agent::model::{Provider, closest};
use lnk_agent::text::excerpt;
use lnk_net::client::{ClientError, read_body};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::{Billing, ModelInfo};
use crate::local::is_nearby;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 16 << 20;
/// How vLLM, llama.cpp and LM Studio mark a model that they run themselves.
const SELF_HOSTED: [&str; 3] = ["vllm", "llamacpp", "organization_owner"];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{} answered {}: {reason}", provider.profile().title, status.as_u16())]
#[diagnostic(code(denied))]
pub struct KeyRefused {
    provider: Provider,
    status: StatusCode,
    reason: String,
    #[help]
    hint: String,
}

/// `None` is what could not be found out, as when the provider is away.
pub struct Inspection {
    pub refusal: Option<KeyRefused>,
    /// Whether the address has only OpenAI's older Chat API.
    pub chat_only: Option<bool>,
    pub info: Option<ModelInfo>,
    /// A listed model whose id is nearly the one asked for, which is not listed.
    pub similar: Option<String>,
}

pub async fn inspect(
    provider: Provider,
    credential: &Credential,
    id: &str,
) -> Result<Inspection, ClientError> {
    let client = lnk_net::client::client_for(&credential.url).timeout(TIMEOUT);
    let api = Api {
        client: client.build()?,
        provider,
        credential,
    };
    let profile = provider.profile();
    let (list, check, chat_only) = tokio::join!(
        api.call(Method::GET, profile.model_list),
        async { api.call(Method::GET, profile.key_check?).await },
        api.is_chat_only(),
    );
    let dialect = match chat_only {
        Some(true) => Dialect::OpenaiChat,
        _ => profile.dialect,
    };
    let check = check.iter().chain(&list).find(|it| it.refuses_key());
    let refusal = api.confirm(check, dialect).await;
    let models = list.as_ref().and_then(|it| it.body["data"].as_array());
    let entry = models.and_then(|models| find(models, id));
    let ids = models.into_iter().flatten().filter(|_| entry.is_none());
    Ok(Inspection {
        refusal,
        chat_only,
        info: models.map(|_| describe(entry.unwrap_or(&Value::Null), &credential.url)),
        similar: closest(id, ids.filter_map(|it| it["id"].as_str())).map(String::from),
    })
}

struct Api<'a> {
    client: reqwest::Client,
    provider: Provider,
    credential: &'a Credential,
}

struct Reply {
    status: StatusCode,
    body: Value,
}

impl Reply {
    fn reason(&self) -> &str {
        let error = &self.body["error"];
        let stated = error["message"].as_str().or(error.as_str());
        stated.or(self.status.canonical_reason()).unwrap_or("")
    }

    fn wants_workspace(&self) -> bool {
        self.status == StatusCode::BAD_REQUEST && self.reason().contains("anthropic-workspace-id")
    }

    fn refuses_key(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED || self.wants_workspace()
    }

    fn lacks_route(&self) -> bool {
        matches!(self.status.as_u16(), 404 | 405 | 501)
    }
}

impl Api<'_> {
    /// A key may be allowed to call models and not to list them, so the inference route decides.
    async fn confirm(&self, suspect: Option<&Reply>, dialect: Dialect) -> Option<KeyRefused> {
        let reply = suspect?;
        if !reply.wants_workspace() {
            self.call_empty(dialect).await.filter(Reply::refuses_key)?;
        }
        let profile = self.provider.profile();
        let key = self.credential.key.expose_secret();
        Some(KeyRefused {
            provider: self.provider,
            status: reply.status,
            reason: excerpt(&reply.reason().replace(key, "[key]"), 600),
            hint: if reply.wants_workspace() {
                "set ANTHROPIC_WORKSPACE_ID to the id of the workspace that is to pay, or make a key for one workspace".into()
            } else {
                format!(
                    "set {} to a working key for {}",
                    profile.key_variable, self.credential.url
                )
            },
        })
    }

    /// Most services that call themselves OpenAI-compatible lack the Responses API.
    async fn is_chat_only(&self) -> Option<bool> {
        if self.provider != Provider::OpenAi || self.credential.url == self.provider.api_url() {
            return None;
        }
        let responses = self.call_empty(Dialect::OpenaiResponses).await?;
        if !responses.lacks_route() {
            return matches!(responses.status.as_u16(), 200 | 400 | 422).then_some(false);
        }
        let chat = self.call_empty(Dialect::OpenaiChat).await?;
        (!chat.lacks_route()).then_some(true)
    }

    async fn call_empty(&self, dialect: Dialect) -> Option<Reply> {
        let route = match dialect {
            Dialect::AnthropicMessages => "/messages",
            Dialect::OpenaiResponses => "/responses",
            Dialect::OpenaiChat | Dialect::Ollama => "/chat/completions",
        };
        self.call(Method::POST, route).await
    }

    async fn call(&self, method: Method, route: &str) -> Option<Reply> {
        let url = format!("{}{route}", self.credential.url);
        let mut request = self.client.request(method.clone(), url);
        if method == Method::POST {
            request = request
                .header(CONTENT_TYPE, "application/json")
                .header(CONTENT_LENGTH, 0);
        }
        if self.provider == Provider::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        let request = request.headers(self.credential.headers(self.provider));
        let response = request.send().await.ok()?;
        let status = response.status();
        let body = serde_json::from_slice(&read_body(response, MAX_REPLY_BYTES).await.ok()?);
        Some(Reply {
            status,
            body: body.unwrap_or_default(),
        })
    }
}

/// Also finds the dated snapshot that an alias stands for, and the model of a variant such as `:nitro`.
fn find<'a>(models: &'a [Value], id: &str) -> Option<&'a Value> {
    let by = |matches: &dyn Fn(&str) -> bool| {
        let mut models = models.iter();
        models.find(|model| model["id"].as_str().is_some_and(matches))
    };
    let is_date = |rest: &str| rest.len() == 8 && rest.bytes().all(|it| it.is_ascii_digit());
    by(&|listed| listed == id)
        .or_else(|| {
            by(&|it| {
                it.rsplit_once('-')
                    .is_some_and(|(alias, rest)| alias == id && is_date(rest))
            })
        })
        .or_else(|| by(&|it| id.rsplit_once(':').is_some_and(|(base, _)| base == it)))
}

/// Reads the fields of Anthropic, OpenRouter, vLLM and Groq.
fn describe(entry: &Value, address: &str) -> ModelInfo {
    let tokens = |pointers: &[&str]| {
        let stated = pointers.iter().filter_map(|it| entry.pointer(it)?.as_u64());
        stated
            .filter_map(|it| it.try_into().ok())
            .find(|it| *it > 0)
    };
    let modalities = entry["architecture"]["input_modalities"].as_array();
    let is_self_hosted = SELF_HOSTED.iter().any(|it| entry["owned_by"] == *it);
    ModelInfo {
        address: address.into(),
        window: tokens(&[
            "/max_input_tokens",
            "/context_length",
            "/max_model_len",
            "/context_window",
        ]),
        max_output: tokens(&[
            "/max_tokens",
            "/top_provider/max_completion_tokens",
            "/max_completion_tokens",
        ]),
        vision: entry["capabilities"]["image_input"]["supported"]
            .as_bool()
            .or(modalities.map(|kinds| kinds.iter().any(|kind| kind == "image"))),
        billing: if is_self_hosted && is_nearby(address) {
            Billing::Free
        } else {
            Billing::ByName
        },
    }
}
