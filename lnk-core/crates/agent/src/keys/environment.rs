//! What the environment says of a provider: its key, address, region and account.

use std::sync::Arc;

use link_plugin::files;
use serde::Deserialize;

use super::credential::{Credential, Signer, is_token};
use super::error::KeyError;
use crate::model::{Profile, Signing};
use crate::secrets;

const GOOGLE_PROJECT: &str = "GOOGLE_CLOUD_PROJECT";

/// A key that the user gives, before its address is known.
pub struct GivenKey {
    pub key: String,
    /// Where it was found, or would be.
    pub variable: String,
    pub bearer: bool,
    pub signer: Option<Signer>,
}

impl GivenKey {
    pub fn plain(profile: &Arc<Profile>, variable: &str, key: &str) -> Result<Self, KeyError> {
        let key = key.trim();
        if !is_token(key) {
            return Err(KeyError::Malformed(Arc::clone(profile)));
        }
        Ok(Self {
            key: key.into(),
            variable: variable.into(),
            bearer: profile.token_variable.as_deref() == Some(variable),
            signer: None,
        })
    }
}

/// An API key comes before a cloud's credentials, which are usually set for other programs too.
pub fn key(profile: &Arc<Profile>) -> Result<Option<GivenKey>, KeyError> {
    for variable in profile.key_variables.iter().chain(&profile.token_variable) {
        if let Some(key) = secrets::from_env(variable)? {
            return GivenKey::plain(profile, variable, &key).map(Some);
        }
    }
    match profile.signing {
        Some(Signing::Aws(_)) => aws_key(profile),
        Some(Signing::Google) => google_key(profile),
        None => Ok(None),
    }
}

fn aws_key(profile: &Arc<Profile>) -> Result<Option<GivenKey>, KeyError> {
    let Some(secret) = secrets::from_env(Signing::AWS_SECRET)? else {
        return Ok(None);
    };
    let key_id = secrets::from_env(Signing::AWS_KEY_ID)?;
    let key_id = key_id.ok_or_else(|| incomplete(profile, Signing::AWS_KEY_ID))?;
    let session_token = secrets::from_env(Signing::AWS_SESSION)?;
    if !session_token.iter().chain([&key_id]).all(|it| is_token(it)) {
        return Err(KeyError::Malformed(Arc::clone(profile)));
    }
    let session_token = session_token.unwrap_or_default().into();
    Ok(Some(GivenKey {
        signer: Some(Signer::Aws {
            key_id,
            session_token,
        }),
        ..GivenKey::plain(profile, Signing::AWS_SECRET, &secret)?
    }))
}

fn google_key(profile: &Arc<Profile>) -> Result<Option<GivenKey>, KeyError> {
    #[derive(Deserialize)]
    struct KeyFile {
        r#type: String,
        project_id: Option<String>,
    }

    let Some(path) = secrets::variable(Signing::GOOGLE_FILE) else {
        return Ok(None);
    };
    let unusable = |reason| KeyError::NoServiceAccount {
        profile: Arc::clone(profile),
        reason,
    };
    let text = files::read_text(path.as_ref()).map_err(|error| unusable(error.to_string()))?;
    let text = text.ok_or_else(|| unusable(format!("there is no {path}")))?;
    // The parser's own message could quote the key.
    let file = serde_json::from_str::<KeyFile>(&text).ok();
    let file = file.filter(|it| it.r#type == "service_account");
    let file = file.ok_or_else(|| unusable(format!("{path} is another kind of file")))?;
    let project = secrets::variable(GOOGLE_PROJECT).or(file.project_id);
    let project = project.ok_or_else(|| incomplete(profile, GOOGLE_PROJECT))?;
    Ok(Some(GivenKey {
        key: text,
        variable: Signing::GOOGLE_FILE.into(),
        bearer: false,
        signer: Some(Signer::Google {
            project: checked_name(GOOGLE_PROJECT, project, "-.:")?,
        }),
    }))
}

pub fn url(profile: &Profile) -> Result<Option<String>, KeyError> {
    let read =
        |(name, text): (String, String)| profile.read_url(&text).ok_or(KeyError::BadAddress(name));
    first_set(profile.url_variables()).map(read).transpose()
}

pub fn region(profile: &Profile) -> Result<Option<String>, KeyError> {
    let variables = profile.region.iter().flat_map(|it| it.variables.clone());
    let checked = |(name, region): (String, String)| checked_name(&name, region, "-");
    first_set(variables).map(checked).transpose()
}

/// Takes the workspace, organisation or project that the environment names.
pub fn add_account(profile: &Profile, credential: &mut Credential) -> Result<(), KeyError> {
    for (variable, header) in &profile.account {
        match secrets::variable(variable) {
            Some(id) if !is_token(&id) => return Err(KeyError::BadAccount(variable.clone())),
            Some(id) => drop(credential.account.insert(header.clone(), id)),
            None => {}
        }
    }
    Ok(())
}

pub fn incomplete(profile: &Arc<Profile>, variable: &str) -> KeyError {
    KeyError::Incomplete {
        profile: Arc::clone(profile),
        variable: variable.into(),
    }
}

fn first_set(variables: impl IntoIterator<Item = String>) -> Option<(String, String)> {
    let mut variables = variables.into_iter();
    variables.find_map(|name| secrets::variable(&name).map(|value| (name, value)))
}

/// It becomes part of an address, and must not be able to change the rest.
fn checked_name(variable: &str, name: String, marks: &str) -> Result<String, KeyError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    let is_name = name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain);
    let refusal = || KeyError::BadAccount(variable.into());
    is_name.then_some(name).ok_or_else(refusal)
}
