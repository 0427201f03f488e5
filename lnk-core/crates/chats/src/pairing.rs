//! The code by which a bot learns who its owner is: short-lived, for one use, and hard to guess.

use std::io;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use link_plugin::files;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::credential::Vault;

pub const LIFE: SignedDuration = SignedDuration::from_mins(10);
const MAX_GUESSES: u32 = 5;
const LENGTH: usize = 8;
/// Without vowels, so that no word counts as a guess, and without what looks alike.
const ALPHABET: &[u8] = b"23456789BCDFGHJKMNPQRSTVWXZ";

#[derive(Serialize, Deserialize)]
struct IssuedCode {
    code: String,
    until: Timestamp,
    guesses: u32,
}

#[derive(Clone)]
pub struct Pairing(PathBuf);

impl Pairing {
    pub fn of(vault: &Vault) -> Self {
        Self(vault.folder().join("pairing.json"))
    }

    /// Makes a code, in place of any earlier one.
    pub fn offer(&self) -> io::Result<String> {
        let code: String = (0..LENGTH)
            .map(|_| char::from(ALPHABET[rand::random_range(..ALPHABET.len())]))
            .collect();
        self.save(&IssuedCode {
            code: code.clone(),
            until: Timestamp::now() + LIFE,
            guesses: 0,
        })?;
        Ok(code)
    }

    pub fn is_open(&self) -> io::Result<bool> {
        Ok(self.valid_code()?.is_some())
    }

    /// Whether `text` ends in the code. One that ends in another code uses up a guess.
    pub(crate) fn admits(&self, text: &str) -> io::Result<bool> {
        let guess = text
            .split_whitespace()
            .last()
            .unwrap_or_default()
            .to_ascii_uppercase();
        let Some(mut issued) = self.valid_code()?.filter(|_| guess.len() == LENGTH) else {
            return Ok(false);
        };
        if issued.code.as_bytes().ct_eq(guess.as_bytes()).into() {
            return Ok(true);
        }
        if guess.bytes().all(|byte| ALPHABET.contains(&byte)) {
            issued.guesses += 1;
            self.save(&issued)?;
        }
        Ok(false)
    }

    pub fn close(&self) -> io::Result<()> {
        files::remove(&self.0)
    }

    fn valid_code(&self) -> io::Result<Option<IssuedCode>> {
        let issued = files::read(&self.0)?
            .and_then(|bytes| serde_json::from_slice::<IssuedCode>(&bytes).ok());
        Ok(issued.filter(|issued| issued.guesses < MAX_GUESSES && Timestamp::now() < issued.until))
    }

    fn save(&self, issued: &IssuedCode) -> io::Result<()> {
        files::write(&self.0, serde_json::to_vec(issued)?).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_expires() {
        let folder = tempfile::tempdir().unwrap();
        let pairing = Pairing(folder.path().join("code"));
        let code = pairing.offer().unwrap();
        assert!(
            pairing
                .admits(&format!("/start {}", code.to_lowercase()))
                .unwrap()
        );
        let issued = pairing.valid_code().unwrap().unwrap();
        pairing
            .save(&IssuedCode {
                until: issued.until - LIFE - LIFE,
                ..issued
            })
            .unwrap();
        assert!(!pairing.admits(&code).unwrap());
    }
}
