//! The keys of the user's own servers. Each is kept with its server's address, and goes to no other.

use lnk_agent::keys::Credential;
use lnk_agent::secrets::{SecretError, SecretStore};
use lnk_agent::{Layout, keys};
use sha2::{Digest, Sha256};

use super::server_address::is_nearby;
use super::{Address, LocalError};

pub const VARIABLE: &str = "LOCAL_API_KEY";

/// A local model's calls are free, so a paid service must not pass for a local server.
pub fn check_nearby(address: &Address) -> Result<(), LocalError> {
    is_nearby(&address.to_string())
        .then_some(())
        .ok_or_else(|| LocalError::NotNearby(address.clone()))
}

pub fn credential(address: &Address, key: &str) -> Result<Credential, LocalError> {
    let (url, key) = (address.to_string(), key.trim());
    if !keys::is_token(key) {
        return Err(LocalError::MalformedKey);
    }
    Ok(Credential::at(url, key))
}

pub fn saved(layout: &Layout, address: &Address) -> Result<Option<Credential>, SecretError> {
    SecretStore::server_keys(layout).read(&name(address))
}

pub fn save(layout: &Layout, address: &Address, key: &Credential) -> Result<(), SecretError> {
    SecretStore::server_keys(layout).write(&name(address), key)
}

pub(super) fn forget(layout: &Layout, address: &Address) -> Result<(), SecretError> {
    SecretStore::server_keys(layout).remove(&name(address))
}

fn name(address: &Address) -> String {
    hex::encode(Sha256::digest(address.to_string()))
}
