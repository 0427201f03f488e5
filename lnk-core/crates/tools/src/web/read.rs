//! `link web read`. It runs in the agent's own sandbox, and so under its network rules.

use std::time::Duration;
use std::{env, io, thread};

use lnk_agent::text::excerpt;
use lnk_net::client::{USER_AGENT, client, read_body};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::redirect::Policy;
use reqwest::{Proxy, Response, StatusCode};
use tokio::sync::oneshot;
use tokio::time::timeout;
use url::Url;

use super::address::{AddressError, address};
use super::html;
use super::text::{Parts, mark_untrusted};

const MAX_PAGE_BYTES: usize = 10_000_000;
/// Longer than the proxy waits for the owner to allow a host.
const FETCH_TIME: Duration = Duration::from_secs(45);
const PARSE_TIME: Duration = Duration::from_secs(15);
/// The parser recurses into nested elements. Only what is used counts as memory.
const PARSE_STACK_BYTES: usize = 256 << 20;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ReadError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Address(#[from] AddressError),
    #[error("cannot fetch the page")]
    #[diagnostic(
        code(failed),
        help("check the address; the agent's `network` setting may also refuse its host")
    )]
    Fetch(#[from] reqwest::Error),
    #[error("the answer was {status}\n{said}")]
    #[diagnostic(
        code(failed),
        help("if the site wants a login or a real browser, use `link browser open URL`")
    )]
    Status { status: StatusCode, said: String },
    #[error("that is a file of the type {0}, not a page")]
    #[diagnostic(
        code(unsupported),
        help("save it with `curl -Lo FILE URL`; `link read FILE` gives the text of a document")
    )]
    NotText(String),
    #[error("the page broke off, or is larger than the limit of 10 MB")]
    #[diagnostic(code(limit_reached), help("save it with `curl -Lo FILE URL`"))]
    Body(#[source] axum::BoxError),
    #[error("found no text in the page, which may need JavaScript")]
    #[diagnostic(code(not_found), help("use `link browser open URL`"))]
    NoText,
    #[error("the page is too intricate to read in 15 seconds")]
    #[diagnostic(code(limit_reached), help("use `link browser open URL`"))]
    TooIntricate,
    #[error("there is no part {0}; the page has {1}")]
    #[diagnostic(code(invalid))]
    NoSuchPart(usize, usize),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// One part of the page at `url`, as Markdown.
pub async fn read(url: &str, part: usize) -> Result<String, ReadError> {
    let asked = address(url)?;
    let response = fetch(asked.clone()).await?;
    let found = response.url().clone();
    let text = text_of(response).await?;
    let parts = Parts::of(&text);
    let shown = parts
        .get(part)
        .ok_or(ReadError::NoSuchPart(part, parts.count()))?;
    let source = excerpt(found.as_str(), 300);
    let command = format!("link web read {}", shell_words::quote(asked.as_str()));
    Ok(mark_untrusted(&format!("<{source}>\n{shown}")) + &parts.footer(part, &command))
}

async fn fetch(url: Url) -> Result<Response, ReadError> {
    let mut client = client()
        .redirect(Policy::default())
        .user_agent(format!("Mozilla/5.0 (compatible; {USER_AGENT})"))
        .connect_timeout(FETCH_TIME)
        .timeout(FETCH_TIME);
    // Loopback too, so that an address means here what it means in the browser.
    if let Ok(proxy) = env::var("HTTPS_PROXY") {
        client = client.proxy(Proxy::all(proxy)?);
    }
    let request = client.build()?.get(url);
    let accepted = "text/markdown, text/html;q=0.9, */*;q=0.5";
    let response = request.header(ACCEPT, accepted).send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let said = text_of(response).await.unwrap_or_default();
    let said = mark_untrusted(&excerpt(&said, 300));
    Err(ReadError::Status { status, said })
}

async fn text_of(response: Response) -> Result<String, ReadError> {
    let header = response.headers().get(CONTENT_TYPE);
    let kind = header.and_then(|value| value.to_str().ok());
    let kind = kind.unwrap_or("text/html").to_ascii_lowercase();
    let essence = kind.split(';').next().unwrap_or_default().trim();
    let is_text = essence.starts_with("text/")
        || ["json", "/xml", "+xml", "javascript", "yaml"]
            .iter()
            .any(|end| essence.ends_with(end));
    if !is_text {
        return Err(ReadError::NotText(excerpt(essence, 80)));
    }
    let url = response.url().clone();
    let bytes = read_body(response, MAX_PAGE_BYTES).await;
    let text = html::decode(&bytes.map_err(ReadError::Body)?, &kind);
    if essence.contains("html") {
        main_text(text, url).await
    } else {
        Ok(text)
    }
}

async fn main_text(html: String, url: Url) -> Result<String, ReadError> {
    let (sender, parsed) = oneshot::channel();
    let parser = thread::Builder::new().stack_size(PARSE_STACK_BYTES);
    parser.spawn(move || sender.send(html::to_markdown(html, &url)))?;
    let parsed = timeout(PARSE_TIME, parsed).await;
    let text = parsed.map_err(|_| ReadError::TooIntricate)?;
    text.ok().flatten().ok_or(ReadError::NoText)
}
