//! Where things lie in the harness's home.

use std::path::PathBuf;

use link_plugin::setup::Place;

/// Hermes's own folder.
pub fn state(place: &Place) -> PathBuf {
    place.home.join(".hermes")
}

/// What Link gives Hermes: settings, texts and skills. The launcher reads the same names.
pub fn given(place: &Place) -> PathBuf {
    place.records().join("hermes")
}
