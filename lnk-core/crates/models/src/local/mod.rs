//! Models on the user's own servers: finding one, and settling its window.

pub mod address;
mod error;
pub mod key;
mod probe;
mod server_address;

use std::fmt;

use futures::future::join_all;
use hyper::HeaderMap;
use link_plugin::manifest::{Dialect, HarnessManifest};
use lnk_agent::keys::Credential;
use lnk_agent::model::Misnomer;
use lnk_agent::text::closest;
use lnk_agent::text::excerpt;
use lnk_agent::{Layout, keys};
use secrecy::ExposeSecret;
use serde::Serialize;

pub use self::error::{HOW_TO_GET_ONE, LocalError, Misnamed};
use self::probe::Probe;
pub use self::server_address::Address;
pub(crate) use self::server_address::is_nearby;

/// A window takes memory, so none larger is asked for unless a harness or the user needs it.
const MODEST_WINDOW: u32 = 32_768;
const CLOUD_WINDOW: u32 = 128_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(into = "&str")]
pub enum Kind {
    Ollama,
    #[strum(serialize = "LM Studio")]
    LmStudio,
    #[strum(serialize = "llama.cpp")]
    LlamaCpp,
    #[strum(serialize = "vLLM")]
    Vllm,
    Jan,
    #[strum(serialize = "OpenAI-style server")]
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Server {
    pub kind: Kind,
    #[serde(rename = "url")]
    pub address: Address,
    #[serde(skip)]
    credential: Option<Credential>,
}

impl Server {
    /// The key that it demands, if any.
    pub fn key(&self) -> Option<&str> {
        self.credential.as_ref().map(|it| it.key.expose_secret())
    }

    /// `text` without that key.
    pub fn mask(&self, text: &str) -> String {
        let credential = self.credential.as_ref();
        credential.map_or_else(|| text.into(), |it| it.mask(text))
    }

    /// All that a request needs to be let in.
    pub fn headers(&self) -> HeaderMap {
        keys::sensitive(
            self.key()
                .map(|key| ("authorization", format!("Bearer {key}"))),
        )
    }

    /// Only Ollama's own API can set its window, and refuse a prompt that is too long.
    pub fn dialect(&self) -> Dialect {
        match self.kind {
            Kind::Ollama => Dialect::Ollama,
            _ => Dialect::OpenaiChat,
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", <&str>::from(self.kind), self.address)
    }
}

/// A model as its server describes it. `None` is what the server does not say.
#[derive(Debug, Clone, Serialize)]
pub struct LocalModel {
    pub id: String,
    pub window: Option<u32>,
    pub tools: Option<bool>,
    pub vision: bool,
    /// Where Ollama sends the prompts of a cloud model.
    pub remote_host: Option<String>,
}

impl LocalModel {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        let mut spellings = [name, name.trim_end_matches(":latest")].into_iter();
        spellings.any(|name| self.id.eq_ignore_ascii_case(name))
    }

    /// Refuses a model that the harness cannot work with.
    pub fn check(&self, server: &Server, harness: &HarnessManifest) -> Result<(), LocalError> {
        let (model, needed) = (self.id.clone(), harness.model.min_window);
        match self.window {
            Some(window) if window < needed => Err(LocalError::Window {
                model,
                harness: harness.title.clone(),
                needed,
                window,
            }),
            _ if self.tools == Some(false) => Err(LocalError::NoTools {
                model,
                harness: harness.title.clone(),
            }),
            None if server.kind == Kind::LmStudio => Err(LocalError::NotLoaded {
                model,
                window: usual_window(harness),
            }),
            _ => Ok(()),
        }
    }
}

pub struct Listing {
    pub server: Server,
    pub models: Vec<LocalModel>,
}

/// A model that is ready for a harness.
#[derive(Clone)]
pub struct Ready {
    pub server: Server,
    /// Its `window` is the one that the server says is in force.
    pub model: LocalModel,
    /// What the harness is told.
    pub window: u32,
}

/// What was found at a number of addresses.
#[derive(Default)]
pub struct Survey {
    pub listings: Vec<Listing>,
    /// Of the servers that are there, but do not list their models.
    pub refusals: Vec<LocalError>,
}

/// The servers that answer at `places`, in that order.
pub async fn survey(layout: &Layout, places: &[Address]) -> Result<Survey, LocalError> {
    let look = async |address: &Address| list(address, key::saved(layout, address)?).await;
    let mut survey = Survey::default();
    for found in join_all(places.iter().map(look)).await {
        match found {
            Ok(listing) => survey.listings.push(listing),
            Err(LocalError::Silent(_)) => {}
            Err(error @ LocalError::Client(_)) => return Err(error),
            Err(refusal) => survey.refusals.push(refusal),
        }
    }
    Ok(survey)
}

/// The models of the one server at `address`.
pub async fn list(address: &Address, key: Option<Credential>) -> Result<Listing, LocalError> {
    Probe::new(address.clone(), key)?.list().await
}

/// Finds the model `name`, and settles its window: the user's `chosen` one, if it can have that.
pub(crate) async fn prepare(
    layout: &Layout,
    places: &[Address],
    name: &str,
    harness: &HarnessManifest,
    chosen: Option<u32>,
) -> Result<Ready, LocalError> {
    let (server, mut model) = find(layout, places, name).await?;
    model.check(&server, harness)?;
    let at_most =
        |wanted: u32, model: &LocalModel| model.window.map_or(wanted, |it| it.min(wanted));
    let mut wanted = chosen.or(model.window).unwrap_or(usual_window(harness));
    if model.remote_host.is_some() {
        // Nothing is loaded here, and a window takes none of this machine's memory.
        wanted = chosen.unwrap_or(CLOUD_WINDOW);
    } else if server.kind == Kind::Ollama {
        wanted = at_most(chosen.unwrap_or(usual_window(harness)), &model);
        let probe = Probe::new(server.address.clone(), server.credential.clone())?;
        model.window = probe.load(&model.id, wanted).await?;
        model.check(&server, harness)?;
    }
    Ok(Ready {
        window: at_most(wanted, &model),
        server,
        model,
    })
}

/// `a, b, c`
pub fn listed(places: &[Address]) -> String {
    Vec::from_iter(places.iter().map(Address::to_string)).join(", ")
}

pub(crate) async fn find(
    layout: &Layout,
    places: &[Address],
    name: &str,
) -> Result<(Server, LocalModel), LocalError> {
    let Survey {
        listings,
        mut refusals,
    } = survey(layout, places).await?;
    let (has_server, mut offered) = (!listings.is_empty(), Vec::new());
    for Listing { server, models } in listings {
        for model in models {
            if model.is_named(name) {
                return Ok((server, model));
            }
            offered.push(model.id);
        }
    }
    // One refusal among the usual ports may come from any program.
    if refusals.len() == places.len()
        && let Some(refusal) = refusals.pop()
    {
        return Err(refusal);
    }
    let similar = closest(name, offered.iter().map(String::as_str)).map(String::from);
    let mut seen = match has_server {
        false => listed(places),
        true if offered.is_empty() => "none".into(),
        true => excerpt(&offered.join(", "), 300),
    };
    seen.extend(refusals.iter().map(|refusal| format!("; {refusal}")));
    let model = name.to_owned();
    Err(match Misnomer::of(name).filter(|_| similar.is_none()) {
        Some(misnomer) => LocalError::from(Misnamed {
            model,
            misnomer,
            absence: if has_server {
                format!("no local server has it; they have: {seen}")
            } else {
                format!("no model server answers at {seen}")
            },
        }),
        None if has_server => LocalError::Missing {
            model,
            offered: seen,
            similar,
        },
        None => LocalError::NoServer {
            model,
            places: seen,
        },
    })
}

fn usual_window(harness: &HarnessManifest) -> u32 {
    let needed = harness.model.min_window.max(MODEST_WINDOW);
    needed.checked_next_power_of_two().unwrap_or(needed)
}
