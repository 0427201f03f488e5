//! Getting a chat service's credential, and checking it with the service.

use std::path::Path;

use lnk_agent::config::Service;
use lnk_agent::ui::Ui;
use lnk_agent::{BaseUrl, secrets};
use lnk_chats::{Credential, Fault, ServiceExt, Vault};
use secrecy::{ExposeSecret, SecretString};

use super::{ConnectError, ConnectOptions};
use crate::{Cause, Context};

pub(super) async fn obtain(
    context: Context<'_>,
    vault: &Vault,
    options: &ConnectOptions,
) -> Result<Credential, ConnectError> {
    // A damaged file is replaced.
    let (service, saved) = (options.service, vault.credential().unwrap_or_default());
    let asked = options.api_url.as_deref().map(api_address).transpose()?;
    let mut credential = match (service.profile().api, service.profile().program) {
        (Some(api), _) => with_tokens(context, vault, service, saved.as_ref(), asked, api).await?,
        (None, Some(find)) if asked.is_none() => {
            let program = find().map_err(Cause::of)?;
            with_program(context, vault, service, saved.as_ref(), &program).await?
        }
        (None, _) => return Err(ConnectError::NoApi),
    };
    if let Some(saved) = saved.filter(|saved| saved.is_same_bot(&credential)) {
        credential.since = saved.since;
    }
    Ok(credential)
}

/// The tokens in the environment, or else the saved ones if they still work, or else asks.
async fn with_tokens(
    Context { name, ui, .. }: Context<'_>,
    vault: &Vault,
    service: Service,
    saved: Option<&Credential>,
    asked: Option<String>,
    api: &str,
) -> Result<Credential, ConnectError> {
    let kinds = service.profile().tokens;
    let given = kinds.iter().map(|kind| secrets::from_env(kind.variable));
    let given = given.collect::<Result<Vec<_>, _>>()?;
    if let Some(saved) = saved.filter(|_| given.iter().all(Option::is_none)) {
        if asked.as_ref().is_some_and(|asked| *asked != saved.address) {
            return Err(ConnectError::OtherAddress {
                saved: saved.address.clone(),
                variable: kinds[0].variable,
            });
        }
        match identified(service, saved.clone()).await {
            Err(Fault::Fatal(report)) if ui.can_ask() => ui.note(&report.message),
            checked => return Ok(checked?),
        }
    }
    if given.contains(&None) {
        ui.note(&(service.profile().setup)(name.as_str()));
    }
    let mut tokens = Vec::new();
    for (kind, given) in kinds.iter().zip(given) {
        tokens.push(match given {
            Some(token) => well_formed(&token)?,
            None if ui.can_ask() => well_formed(ui.secret(kind.title).await?.expose_secret())?,
            None => return Err(ConnectError::NoToken(kind.variable)),
        });
    }
    // A new token does not inherit the address of an old one, nor an old one lose its own.
    let kept = saved.filter(|saved| saved.has_tokens(&tokens));
    let address = asked.unwrap_or_else(|| kept.map_or(api, |kept| &kept.address).into());
    Ok(identified(service, vault.draft(address, tokens)?).await?)
}

async fn with_program(
    Context { name, ui, .. }: Context<'_>,
    vault: &Vault,
    service: Service,
    saved: Option<&Credential>,
    program: &Path,
) -> Result<Credential, Cause> {
    let draft = vault.draft(program.display().to_string(), Vec::new())?;
    // A running program keeps any other from its account.
    if let Some(saved) = saved {
        return Ok(Credential {
            address: draft.address,
            ..saved.clone()
        });
    }
    match identified(service, draft.clone()).await {
        Err(Fault::Barred(_)) => {}
        known => return Ok(known?),
    }
    let show = |address: &str| {
        ui.note(&(service.profile().setup)(name.as_str()));
        ui.qr_code(address);
    };
    (service.profile().open)(draft.clone())?
        .link_device(&show)
        .await?;
    Ok(identified(service, draft).await?)
}

/// Offers to delete a webhook that another program has left, since it keeps all messages from Link.
pub(super) async fn clear_webhook(
    ui: &dyn Ui,
    service: Service,
    credential: &mut Credential,
) -> Result<(), ConnectError> {
    let messenger = (service.profile().open)(credential.clone())?;
    // If there is one after all, the connection's status says so.
    let Ok(Some(host)) = messenger.webhook().await else {
        return Ok(());
    };
    let question =
        format!("A webhook sends this bot's messages to {host}, and none to Link. Delete it?");
    ui.confirm(&question).await?;
    messenger.delete_webhook().await?;
    // This has a running agent connect anew, without waiting for its next try.
    credential.since = jiff::Timestamp::now();
    Ok(())
}

pub(super) async fn identified(
    service: Service,
    credential: Credential,
) -> Result<Credential, Fault> {
    let messenger = (service.profile().open)(credential.clone())?;
    let bot = messenger.identify().await?;
    Ok(Credential { bot, ..credential })
}

/// A token may become part of an address or a header, and must stay that one part.
pub(super) fn well_formed(token: &str) -> Result<SecretString, ConnectError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ":._-".contains(c);
    match token.trim() {
        token if !token.is_empty() && token.chars().all(is_plain) => Ok(token.into()),
        _ => Err(ConnectError::MalformedToken),
    }
}

pub(super) fn api_address(text: &str) -> Result<String, ConnectError> {
    let address = BaseUrl::parse(text).filter(|it| it.url().fragment().is_none());
    Ok(address.ok_or(ConnectError::BadAddress)?.as_str().into())
}
