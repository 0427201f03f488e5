//! Signing in to a tool's server with OAuth.

use lnk_agent::config::Tool;
use lnk_agent::{Agent, Name, Report, secrets};
use lnk_tools::Secrets;
use lnk_tools::oauth::{self, OAuthError, Provider, SignInOptions, Tokens};
use serde::Serialize;
use url::Url;

use crate::error::causes;
use crate::{Cause, Context};

#[derive(Debug, Default)]
pub struct LoginOptions {
    /// Of an app that the owner has registered. Without one, Link registers itself.
    pub client_id: Option<String>,
    /// The variable that holds that app's secret.
    pub client_secret: Option<String>,
    /// In place of those that the server asks for.
    pub scopes: Vec<String>,
    /// The loopback port that the browser comes back to.
    pub port: Option<u16>,
}

#[derive(Debug, Serialize)]
pub struct SignedIn {
    pub signed_in: Name,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum LoginError {
    #[error("there is no tool named {0} that was added by --url")]
    #[diagnostic(code(not_found), help("`lnk agent tool list` shows the tools"))]
    NotFound(Name),
    #[error("the variable that --client-secret names is not set")]
    #[diagnostic(code(needs_input), help("export it, and give only its name"))]
    Unset,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(LoginError);

/// An earlier sign-in stays in force unless this one succeeds.
pub async fn login(
    context: Context<'_>,
    name: Name,
    options: LoginOptions,
) -> Result<SignedIn, LoginError> {
    let variable = options.client_secret.as_deref();
    let secret = variable.map(|it| secrets::variable(it).ok_or(LoginError::Unset));
    let options = SignInOptions {
        client_id: options.client_id,
        client_secret: secret.transpose()?,
        scopes: options.scopes,
        port: options.port,
    };
    let (server, tokens) = find(context, &context.agent()?, &name)?;
    sign_in(context, oauth::discover(&server).await?, options, &tokens).await?;
    Ok(SignedIn { signed_in: name })
}

/// For a tool that has just been added: signs in if its server asks for that and the owner is there.
pub(crate) async fn offer(context: Context<'_>, agent: &Agent, name: &Name) {
    if context.ui.can_ask()
        && let Ok((server, tokens)) = find(context, agent, name)
        && let Ok(provider) = oauth::discover(&server).await
        && provider.is_required
        && let Err(error) = sign_in(context, provider, SignInOptions::default(), &tokens).await
    {
        let cause = Report::from(error).message;
        let warning = format!("{cause}; `lnk agent tool login {name}` tries again");
        context.ui.warn(&warning);
    }
}

/// The tool's whole address, and its tokens.
fn find(context: Context<'_>, agent: &Agent, name: &Name) -> Result<(Url, Tokens), LoginError> {
    let config = agent.config()?;
    let Some(tool @ Tool::Url { url }) = config.tools.get(name) else {
        return Err(LoginError::NotFound(name.clone()));
    };
    let secrets = Secrets::read(context.layout, agent, name, tool).map_err(Cause::of)?;
    let tokens = Tokens::of(context.layout, agent, name, url)?;
    Ok((secrets.url.unwrap_or_else(|| url.clone()), tokens))
}

async fn sign_in(
    Context { ui, .. }: Context<'_>,
    provider: Provider,
    options: SignInOptions,
    tokens: &Tokens,
) -> Result<(), OAuthError> {
    let show = |address: &Url| {
        ui.note(&format!(
            "To sign in to {}, open this address in your browser:\n{address}\n\
             If the browser is on another machine, it ends at an address that it cannot open. \
             Fetch that one on this machine, with curl for instance.",
            tokens.name
        ));
    };
    oauth::sign_in(provider, options, tokens, show).await
}
