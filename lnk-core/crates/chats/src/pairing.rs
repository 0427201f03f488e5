//! The code by which a bot learns who its owner is: short-lived, for one use, and hard to guess.

use std::io;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use link_plugin::files;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::Vault;

pub const LIFE: SignedDuration = SignedDuration::from_mins(10);
const MAX_GUESSES: u32 = 5;
const LENGTH: usize = 8;
/// Without vowels, so that no word counts as a guess, and without what looks alike.
const ALPHABET: &[u8] = b"23456789BCDFGHJKMNPQRSTVWXZ";

#[derive(Serialize, Deserialize)]
struct Offer {
    code: String,
    until: Timestamp,
    guesses: u32,
}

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
        self.save(&Offer {
            code: code.clone(),
            until: Timestamp::now() + LIFE,
            guesses: 0,
        })?;
        Ok(code)
    }

    pub fn is_open(&self) -> io::Result<bool> {
        Ok(self.open_offer()?.is_some())
    }

    /// Whether `text` ends in the code. One that ends in another code uses up a guess.
    pub fn admits(&self, text: &str) -> io::Result<bool> {
        let guess = text
            .split_whitespace()
            .last()
            .unwrap_or_default()
            .to_ascii_uppercase();
        let Some(mut offer) = self.open_offer()?.filter(|_| guess.len() == LENGTH) else {
            return Ok(false);
        };
        if offer.code.as_bytes().ct_eq(guess.as_bytes()).into() {
            return Ok(true);
        }
        if guess.bytes().all(|byte| ALPHABET.contains(&byte)) {
            offer.guesses += 1;
            self.save(&offer)?;
        }
        Ok(false)
    }

    pub fn close(&self) -> io::Result<()> {
        files::remove(&self.0)
    }

    fn open_offer(&self) -> io::Result<Option<Offer>> {
        let offer =
            files::read(&self.0)?.and_then(|bytes| serde_json::from_slice::<Offer>(&bytes).ok());
        Ok(offer.filter(|offer| offer.guesses < MAX_GUESSES && Timestamp::now() < offer.until))
    }

    fn save(&self, offer: &Offer) -> io::Result<()> {
        files::write(&self.0, serde_json::to_vec(offer)?).map(drop)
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
        let offer = pairing.open_offer().unwrap().unwrap();
        pairing
            .save(&Offer {
                until: offer.until - LIFE - LIFE,
                ..offer
            })
            .unwrap();
        assert!(!pairing.admits(&code).unwrap());
    }
}
