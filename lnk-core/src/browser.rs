//! The owner signs in to a site in the agent's browser, so that the model never gets the password.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, future};
use lnk_agent::{Agent, Settings};
use lnk_harness::sandbox::Sandboxer;
use lnk_net::egress::{Asker, Verdict};
use lnk_supervisor::client::Client;
use lnk_supervisor::protocol::Request;
use lnk_tools::browser::{BrowserError, BrowserSandbox, SignIn};
use serde::Serialize;
use tokio::sync::mpsc;
use url::Url;

use crate::{Cause, Context};

/// The agent has no browser meanwhile, so a forgotten sign-in must end by itself.
const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

pub struct LoginOptions {
    pub url: String,
    /// The loopback port of the page that shows the browser. By default any free one.
    pub port: Option<u16>,
}

#[derive(Serialize)]
pub struct Login {
    /// Where the owner sees the browser.
    pub address: String,
    #[serde(skip)]
    sign_in: SignIn,
    #[serde(skip)]
    refused_hosts: mpsc::UnboundedReceiver<String>,
}

/// Opens the page. The agent's own tabs are closed, and it waits until [`Login::finish`] returns.
pub async fn login(context: Context<'_>, options: LoginOptions) -> Result<Login, Cause> {
    let url = lnk_tools::web::address(&options.url).map_err(Cause::of)?;
    let agent = context.agent()?;
    let (asker, refused_hosts) = only_host_of(&url);
    let sandbox = BrowserSandbox {
        sandboxer: Sandboxer::probe(context.layout)?,
        settings: Settings::open(&agent)?,
        agent: agent.clone(),
        asker,
        // The owner is at the controls.
        activity: Default::default(),
    };
    let bundle = sandbox.install(context.ui).await?;
    let begin = || SignIn::begin(&sandbox, &bundle, &url, options.port.unwrap_or_default());
    let sign_in = match begin().await {
        Err(BrowserError::InUse) => {
            close_agents_browser(&agent).await?;
            begin().await?
        }
        begun => begun?,
    };
    Ok(Login {
        address: sign_in.address.clone(),
        sign_in,
        refused_hosts,
    })
}

impl Login {
    /// Waits until the owner is done or `interrupted` completes, and saves the logins either way.
    pub async fn finish(mut self, context: Context<'_>, interrupted: impl Future) {
        let warn_of_hosts = async {
            while let Some(host) = self.refused_hosts.recv().await {
                context.ui.warn(&format!(
                    "the page wants {host}, which is not in the agent's `hosts`"
                ));
            }
            future::pending::<()>().await;
        };
        tokio::select! {
            () = self.sign_in.done() => {}
            () = warn_of_hosts => {}
            _ = interrupted => {}
            () = tokio::time::sleep(TIME_LIMIT) => context.ui.warn("the sign-in ends after 30 minutes"),
        }
        self.sign_in.end().await;
    }
}

/// For `network = "ask"`: to name an address is to allow its host. Also returns the other hosts.
fn only_host_of(url: &Url) -> (Asker, mpsc::UnboundedReceiver<String>) {
    let (refuse, refused) = mpsc::unbounded_channel();
    let named = url.host_str().map(String::from);
    let asker = move |host: String| {
        let verdict = if named.as_ref() == Some(&host) {
            Verdict::Allow
        } else {
            refuse.send(host).ok();
            Verdict::Refuse
        };
        future::ready(Some(verdict)).boxed()
    };
    (Arc::new(asker), refused)
}

async fn close_agents_browser(agent: &Agent) -> Result<(), Cause> {
    if let Some(mut client) = Client::try_ask(agent, Request::CloseBrowser).await? {
        client.next().await?;
    }
    Ok(())
}
