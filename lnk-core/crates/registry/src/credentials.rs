//! The credentials that `docker login` and `oras login` save: in `config.json`, or with a helper.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use link_plugin::{describe, files};
use lnk_agent::secrets::variable;
use lnk_agent::text::excerpt;
use secrecy::SecretString;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::error::RegistryError;
use crate::reference::{DOCKER_HUB, canonical};

/// The name under which Docker saves Docker Hub's.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";
/// A helper's user name for an identity token.
const TOKEN_USER: &str = "<token>";
const HELPER_HAS_NONE: &str = "credentials not found in native keychain";
/// It may be asking for a passphrase.
const HELPER_TIME: Duration = Duration::from_secs(120);

pub enum Credential {
    Password {
        user: String,
        secret: SecretString,
    },
    /// An OAuth refresh token, which buys access tokens.
    IdentityToken(SecretString),
    /// An access token, which the registry takes as it is.
    RegistryToken(SecretString),
}

pub async fn find(home: &Path, registry: &str) -> Result<Option<Credential>, RegistryError> {
    let folder = variable("DOCKER_CONFIG").map_or_else(|| home.join(".docker"), PathBuf::from);
    let file = folder.join("config.json");
    let damaged = |reason| RegistryError::DockerConfig {
        file: file.clone(),
        reason,
    };
    let text = files::read_text(&file).map_err(|error| damaged(describe(&error)))?;
    let Some(text) = text.filter(|text| !text.trim().is_empty()) else {
        return Ok(None);
    };
    // As a `Value`, since the parser's message about a wrong type would quote the secret.
    let config: Value = serde_json::from_str(&text).map_err(|it| damaged(it.to_string()))?;
    let helper = entry(&config["credHelpers"], registry).unwrap_or(&config["credsStore"]);
    if let Some(helper) = filled(helper)
        && let Some(credential) = ask_helper(helper, registry).await?
    {
        return Ok(Some(credential));
    }
    let saved = entry(&config["auths"], registry).unwrap_or(&Value::Null);
    read_entry(saved).map_err(|reason| damaged(format!("the entry of {registry} {reason}")))
}

/// Old versions of Docker saved a whole address as the key.
fn entry<'a>(table: &'a Value, registry: &str) -> Option<&'a Value> {
    let is_its = |key: &str| {
        let rest = key.split_once("://").map_or(key, |(_, rest)| rest);
        let host = rest.split('/').next().unwrap_or_default();
        canonical(host).eq_ignore_ascii_case(registry)
    };
    table.get(key_of(registry)).or_else(|| {
        let mut entries = table.as_object()?.iter();
        entries.find_map(|(key, value)| is_its(key).then_some(value))
    })
}

fn read_entry(entry: &Value) -> Result<Option<Credential>, &'static str> {
    if let Some(token) = filled(&entry["registrytoken"]) {
        return Ok(Some(Credential::RegistryToken(token.into())));
    }
    if let Some(token) = filled(&entry["identitytoken"]) {
        return Ok(Some(Credential::IdentityToken(token.into())));
    }
    let Some(encoded) = filled(&entry["auth"]) else {
        let pair = filled(&entry["username"]).zip(filled(&entry["password"]));
        return Ok(pair.map(password));
    };
    let decoded = BASE64.decode(encoded).unwrap_or_default();
    let pair = str::from_utf8(&decoded).unwrap_or_default().split_once(':');
    let pair = pair.ok_or("is not USER:PASSWORD in Base64")?;
    Ok(Some(password(pair)))
}

async fn ask_helper(name: &str, registry: &str) -> Result<Option<Credential>, RegistryError> {
    let program = format!("docker-credential-{name}");
    let failed = |reason: &str| RegistryError::Helper {
        program: program.clone(),
        reason: excerpt(reason, 200),
    };
    let output = tokio::time::timeout(HELPER_TIME, run(&program, key_of(registry))).await;
    let output = output.map_err(|_| failed("it did not answer within two minutes"))?;
    let output = output.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => failed("it is not on the PATH"),
        _ => failed(&error.to_string()),
    })?;
    if !output.status.success() {
        let [said, logged] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        return match said.trim() {
            HELPER_HAS_NONE => Ok(None),
            said => Err(failed(&format!("{}: {said} {logged}", output.status))),
        };
    }
    let answer: Value =
        serde_json::from_slice(&output.stdout).map_err(|_| failed("its answer is not JSON"))?;
    let user = filled(&answer["Username"]).unwrap_or_default();
    Ok(filled(&answer["Secret"]).map(|secret| match user {
        TOKEN_USER => Credential::IdentityToken(secret.into()),
        user => password((user, secret)),
    }))
}

async fn run(helper: &str, key: &str) -> io::Result<Output> {
    let mut child = Command::new(helper)
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // One that has ended without reading says why in its output.
        input.write_all(key.as_bytes()).await.ok();
    }
    child.wait_with_output().await
}

fn key_of(registry: &str) -> &str {
    match registry {
        DOCKER_HUB => DOCKER_HUB_KEY,
        other => other,
    }
}

fn password((user, secret): (&str, &str)) -> Credential {
    Credential::Password {
        user: user.into(),
        secret: secret.into(),
    }
}

fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_entry_is_only_for_its_own_host_and_port() {
        let table = json!({DOCKER_HUB_KEY: 1, "https://a.example/v1/": 2, "b.example:5000": 3});
        let found = |registry| entry(&table, registry).and_then(Value::as_u64);
        let own = ["docker.io", "a.example", "b.example:5000"];
        assert_eq!(own.map(found), [Some(1), Some(2), Some(3)]);
        let others = ["a.example:5000", "b.example", "a.example.org", "example"];
        assert_eq!(others.map(found), [None; 4]);
    }
}
