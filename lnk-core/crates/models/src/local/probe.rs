//! Asking a server what it is, and what it has.

use std::time::Duration;

use futures::future::join_all;
use lnk_agent::keys::Credential;
use lnk_agent::text::excerpt;
use lnk_net::client::{ClientError, read_body};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use semver::Version;
use serde_json::{Value, json};

use super::error::OLDEST_OLLAMA;
use super::{Address, Kind, Listing, LocalError, LocalModel, Server};

const TIMEOUT: Duration = Duration::from_secs(5);
const LOAD_TIME: Duration = Duration::from_secs(300);
const MAX_REPLY_BYTES: usize = 16 << 20;

pub struct Probe {
    address: Address,
    credential: Option<Credential>,
    client: reqwest::Client,
}

impl Probe {
    pub fn new(address: Address, credential: Option<Credential>) -> Result<Self, ClientError> {
        let client = lnk_net::client::client()
            .no_proxy()
            .timeout(TIMEOUT)
            .build()?;
        Ok(Self {
            address,
            credential,
            client,
        })
    }

    pub async fn list(&self) -> Result<Listing, LocalError> {
        let (tags, studio, plain) = tokio::join!(
            self.get("/api/tags"),
            self.get("/api/v0/models"),
            reply(self.request(Method::GET, "/v1/models"))
        );
        // llama.cpp may answer at Ollama's path too, but with both kinds of list.
        let tags = tags["models"].as_array().filter(|_| tags["data"].is_null());
        let (kind, models) = if let Some(tags) = tags {
            let models = join_all(tags.iter().map(|tag| self.ollama_model(tag))).await;
            (Kind::Ollama, models)
        } else if let Some(entries) = studio["data"].as_array() {
            (Kind::LmStudio, entries.iter().map(studio_model).collect())
        } else {
            let plain = plain.map_err(|failure| self.absence(failure.status))?;
            let entries = plain["data"].as_array().ok_or_else(|| self.absence(None))?;
            let kind = self.kind_of(&plain["data"][0]);
            let props = match kind {
                Kind::LlamaCpp => self.get("/props").await,
                _ => Value::Null,
            };
            let models = entries.iter().map(|entry| plain_model(entry, &props));
            (kind, models.collect())
        };
        let address = self.address.clone();
        Ok(Listing {
            server: Server {
                kind,
                address,
                credential: self.credential.clone(),
            },
            models: models.into_iter().flatten().collect(),
        })
    }

    /// Has Ollama load a model with `window`, and reads back the window that it then has.
    pub async fn load(&self, model: &str, window: u32) -> Result<Option<u32>, LocalError> {
        let stated = self.get("/api/version").await;
        let version = stated["version"].as_str().and_then(|it| it.parse().ok());
        // A build from source calls itself 0.0.0.
        if let Some(old) = version.filter(|it| (Version::new(0, 0, 1)..OLDEST_OLLAMA).contains(it))
        {
            return Err(LocalError::OldOllama(old));
        }
        // With another `shift` than the relay's, Ollama would load it again at the first call.
        let load = json!({
            "model": model, "messages": [], "stream": false, "options": {"num_ctx": window},
            "truncate": false, "shift": false,
        });
        let request = self.post("/api/chat", &load).timeout(LOAD_TIME);
        reply(request).await.map_err(|failure| LocalError::Load {
            model: model.into(),
            reason: failure.reason,
        })?;
        let running = self.get("/api/ps").await;
        let mut running = running["models"].as_array().into_iter().flatten();
        let loaded = running.find(|entry| ollama_name(entry) == Some(model));
        Ok(loaded.and_then(|entry| tokens(&entry["context_length"])))
    }

    async fn ollama_model(&self, tag: &Value) -> Option<LocalModel> {
        let id = ollama_name(tag)?;
        let shown = reply(self.post("/api/show", &json!({"model": id}))).await;
        let shown = shown.unwrap_or_default();
        let mut facts = shown["model_info"].as_object().into_iter().flatten();
        let window = facts.find(|(key, _)| key.ends_with(".context_length"));
        Some(LocalModel {
            id: id.into(),
            window: window.and_then(|(_, window)| tokens(window)),
            tools: lists(&shown["capabilities"], "tools"),
            vision: lists(&shown["capabilities"], "vision") == Some(true),
            remote_host: [tag, &shown]
                .into_iter()
                .find_map(|it| it["remote_host"].as_str())
                .filter(|host| !host.is_empty())
                .map(String::from),
        })
    }

    fn kind_of(&self, entry: &Value) -> Kind {
        match entry["owned_by"].as_str() {
            _ if self.address.to_string().ends_with(":1337") => Kind::Jan,
            Some("llamacpp") => Kind::LlamaCpp,
            Some("vllm") => Kind::Vllm,
            _ => Kind::Other,
        }
    }

    /// Why there is no list, by the status of the page that every kind of server has.
    fn absence(&self, status: Option<StatusCode>) -> LocalError {
        let address = self.address.clone();
        match status {
            Some(status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) => {
                LocalError::NeedsKey { address, status }
            }
            Some(status) if status.is_server_error() => LocalError::Unwell { address, status },
            _ => LocalError::Silent(address),
        }
    }

    /// Null where the server has no such page.
    async fn get(&self, path: &str) -> Value {
        let reply = reply(self.request(Method::GET, path));
        reply.await.unwrap_or_default()
    }

    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.request(Method::POST, path).json(body)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self
            .client
            .request(method, format!("{}{path}", self.address));
        match &self.credential {
            Some(credential) => request.bearer_auth(credential.key.expose_secret()),
            None => request,
        }
    }
}

struct Failure {
    /// `None` if the server did not answer.
    status: Option<StatusCode>,
    reason: String,
}

/// The JSON of a successful reply.
async fn reply(request: RequestBuilder) -> Result<Value, Failure> {
    let unanswered = |reason| Failure {
        status: None,
        reason,
    };
    let response = request.send().await;
    let response = response.map_err(|error| unanswered(link_plugin::describe(&error)))?;
    let status = response.status();
    let body = read_body(response, MAX_REPLY_BYTES).await;
    let body = body.map_err(|error| unanswered(error.to_string()))?;
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    let reason = match reply["error"].as_str() {
        Some(reason) => excerpt(reason, 600),
        None if status.is_success() => return Ok(reply),
        None => status.to_string(),
    };
    Err(Failure {
        status: Some(status),
        reason,
    })
}

fn ollama_name(entry: &Value) -> Option<&str> {
    let name = entry["name"].as_str().or(entry["model"].as_str())?;
    Some(name.trim_end_matches(":latest"))
}

fn studio_model(entry: &Value) -> Option<LocalModel> {
    Some(LocalModel {
        id: entry["id"].as_str()?.into(),
        window: tokens(&entry["loaded_context_length"]),
        // It offers tools through the prompt to any model that chats.
        tools: Some(entry["type"] != "embeddings"),
        vision: entry["type"] == "vlm",
        remote_host: None,
    })
}

/// `props` is what llama.cpp says of the model that it runs.
fn plain_model(entry: &Value, props: &Value) -> Option<LocalModel> {
    let windows = [
        &props["default_generation_settings"]["n_ctx"],
        &entry["max_model_len"],
        &entry["context_length"],
    ];
    Some(LocalModel {
        id: entry["id"].as_str()?.into(),
        window: windows.into_iter().find_map(tokens),
        tools: props["chat_template_caps"]["supports_tools"].as_bool(),
        vision: props["modalities"]["vision"] == true,
        remote_host: None,
    })
}

fn tokens(count: &Value) -> Option<u32> {
    count.as_u64()?.try_into().ok().filter(|count| *count > 0)
}

fn lists(list: &Value, item: &str) -> Option<bool> {
    Some(list.as_array()?.iter().any(|listed| listed == item))
}
