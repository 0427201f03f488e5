//! Asking a provider about a key, an address and a model. No request has a body, so none costs anything.

use std::time::Duration;

use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE};
use hyper::{Method, StatusCode};
use link_plugin::manifest::Dialect;
use lnk_agent::keys::ChosenKey;
use lnk_agent::text::closest;
use lnk_agent::text::excerpt;
use lnk_net::client::{ClientError, read_body};
use serde_json::{Value, json};

use super::{Billing, ModelInfo};
use crate::hosted::{Authorizer, Hosted, SignError};
use crate::local::is_nearby;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 16 << 20;
/// How vLLM, llama.cpp and LM Studio mark a model that they run themselves.
const SELF_HOSTED: [&str; 3] = ["vllm", "llamacpp", "organization_owner"];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{} answered {}: {reason}", title, status.as_u16())]
#[diagnostic(code(denied))]
pub struct KeyRefused {
    title: String,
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

pub async fn inspect(hosted: &Hosted) -> Result<Inspection, ClientError> {
    let client = lnk_net::client::client_for(&hosted.credential.url).timeout(TIMEOUT);
    let api = Api {
        client: client.build()?,
        authorizer: Authorizer::default(),
        hosted,
    };
    let Hosted { profile, id, .. } = hosted;
    let (list, check, chat_only) = tokio::join!(
        api.get(&profile.model_list),
        async { api.get(profile.key_check.as_ref()?).await },
        api.is_chat_only(),
    );
    let dialect = match chat_only {
        Some(true) => Dialect::OpenaiChat,
        _ => profile.api_of(id).into(),
    };
    let refusal = api.refusal(check.as_ref(), list.as_ref(), dialect).await;
    let listed = list.as_ref().filter(|it| it.status.is_success());
    let models = listed.and_then(|it| it.body["data"].as_array().or(it.body.as_array()));
    let entry = models.and_then(|models| find(models, id));
    let others = models.into_iter().flatten().filter(|_| entry.is_none());
    Ok(Inspection {
        refusal,
        chat_only,
        info: models.map(|_| describe(entry.unwrap_or(&Value::Null), &hosted.credential.url)),
        similar: closest(id, others.filter_map(id_of)).map(String::from),
    })
}

/// The provider's refusal of a key, whichever model it is to be used for.
pub async fn check_key(key: &ChosenKey) -> Result<Option<KeyRefused>, ClientError> {
    let hosted = Hosted {
        profile: key.profile.clone(),
        credential: key.credential.clone(),
        id: String::new(),
    };
    Ok(inspect(&hosted).await?.refusal)
}

struct Api<'a> {
    client: reqwest::Client,
    authorizer: Authorizer,
    hosted: &'a Hosted,
}

struct Reply {
    status: StatusCode,
    body: Value,
}

impl Reply {
    fn reason(&self) -> &str {
        // Google puts its error in a list.
        let body = self.body.get(0).unwrap_or(&self.body);
        let error = &body["error"];
        let places = [&error["message"], error, &body["message"], &body["detail"]];
        let stated = places.into_iter().find_map(Value::as_str);
        stated.or(self.status.canonical_reason()).unwrap_or("")
    }

    fn wants_workspace(&self) -> bool {
        self.status == StatusCode::BAD_REQUEST && self.reason().contains("anthropic-workspace-id")
    }

    fn lacks_route(&self) -> bool {
        matches!(self.status.as_u16(), 404 | 405 | 501)
    }
}

impl Api<'_> {
    /// A key may be allowed to call models and not to list them, so the inference route decides.
    async fn refusal(
        &self,
        check: Option<&Reply>,
        list: Option<&Reply>,
        dialect: Dialect,
    ) -> Option<KeyRefused> {
        let mut replies = check.into_iter().chain(list);
        if let Some(reply) = replies.clone().find(|it| self.names_account(it)) {
            return Some(self.refused(reply));
        }
        let is_refusal = |it: &Reply| it.status == StatusCode::UNAUTHORIZED;
        let proves_nothing = self.hosted.profile.has_open_list || list?.lacks_route();
        if !replies.any(is_refusal) && !proves_nothing {
            return None;
        }
        let reply = self.call_empty(dialect).await?;
        (is_refusal(&reply) || self.names_account(&reply)).then(|| self.refused(&reply))
    }

    /// Whether the reply says in words what its status does not.
    fn names_account(&self, reply: &Reply) -> bool {
        let quirks = &self.hosted.profile.quirks;
        reply.wants_workspace()
            || (matches!(reply.status.as_u16(), 400 | 403)
                && quirks.is_account_error(reply.reason()))
    }

    fn refused(&self, reply: &Reply) -> KeyRefused {
        let (profile, url) = (&self.hosted.profile, &self.hosted.credential.url);
        KeyRefused {
            title: profile.title.clone(),
            status: reply.status,
            reason: excerpt(&self.hosted.credential.mask(reply.reason()), 600),
            hint: if reply.wants_workspace() {
                "set ANTHROPIC_WORKSPACE_ID to the id of the workspace that is to pay, or make a key for one workspace".into()
            } else if profile.takes_key() {
                format!(
                    "set {} to a working key for {url}",
                    self.hosted.key_variable()
                )
            } else {
                let name = &profile.name;
                format!("it needs a key: run `lnk provider add {name} --key-env VARIABLE`")
            },
        }
    }

    /// Most services that call themselves OpenAI-compatible lack the Responses API.
    async fn is_chat_only(&self) -> Option<bool> {
        let profile = &self.hosted.profile;
        if !profile.quirks.may_be_chat_only || self.hosted.credential.url == profile.url {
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
        self.call(Method::POST, self.hosted.url(route, false)).await
    }

    async fn get(&self, page: &str) -> Option<Reply> {
        self.call(Method::GET, self.hosted.page_url(page)).await
    }

    async fn call(&self, method: Method, url: String) -> Option<Reply> {
        let mut request = self.client.request(method.clone(), url);
        if method == Method::POST {
            request = request
                .header(CONTENT_TYPE, "application/json")
                .header(CONTENT_LENGTH, 0);
        }
        let mut request = request.build().ok()?;
        match self.authorizer.authorize(self.hosted, &mut request).await {
            Ok(()) => {}
            Err(SignError::Unreachable(_)) => return None,
            Err(SignError::Refused(reason)) => {
                let (status, body) = (StatusCode::UNAUTHORIZED, json!({"error": reason}));
                return Some(Reply { status, body });
            }
        }
        let response = self.client.execute(request).await.ok()?;
        let status = response.status();
        let body = serde_json::from_slice(&read_body(response, MAX_REPLY_BYTES).await.ok()?);
        Some(Reply {
            status,
            body: body.unwrap_or_default(),
        })
    }
}

/// Gemini lists its models under `models/`.
fn id_of(model: &Value) -> Option<&str> {
    Some(model["id"].as_str()?.trim_start_matches("models/"))
}

/// Also finds the dated snapshot that an alias stands for, and the model of a variant such as `:nitro`.
fn find<'a>(models: &'a [Value], id: &str) -> Option<&'a Value> {
    let by = |matches: &dyn Fn(&str) -> bool| {
        let mut models = models.iter();
        models.find(|model| id_of(model).is_some_and(matches))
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

/// Reads the fields of Anthropic, OpenRouter, vLLM, Groq and Mistral.
fn describe(entry: &Value, address: &str) -> ModelInfo {
    let tokens = |pointers: &[&str]| {
        let stated = pointers.iter().filter_map(|it| entry.pointer(it)?.as_u64());
        stated
            .filter_map(|it| it.try_into().ok())
            .find(|it| *it > 0)
    };
    let modalities = entry["architecture"]["input_modalities"].as_array();
    let parameters = entry["supported_parameters"].as_array();
    let parameters = parameters.filter(|names| !names.is_empty());
    let is_self_hosted = SELF_HOSTED.iter().any(|it| entry["owned_by"] == *it);
    ModelInfo {
        address: address.into(),
        window: tokens(&[
            "/max_input_tokens",
            "/context_length",
            "/max_model_len",
            "/context_window",
            "/max_context_length",
        ]),
        max_output: tokens(&[
            "/max_tokens",
            "/top_provider/max_completion_tokens",
            "/max_completion_tokens",
        ]),
        vision: entry["capabilities"]["image_input"]["supported"]
            .as_bool()
            .or(entry["capabilities"]["vision"].as_bool())
            .or(modalities.map(|kinds| kinds.iter().any(|kind| kind == "image"))),
        tools: entry["capabilities"]["function_calling"]
            .as_bool()
            .or(parameters.map(|names| names.iter().any(|name| name == "tools"))),
        billing: if is_self_hosted && is_nearby(address) {
            Billing::Free
        } else {
            Billing::ByName
        },
    }
}
