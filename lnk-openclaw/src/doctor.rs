//! `openclaw doctor --fix`, which migrates a home that another release made.

use std::path::PathBuf;

use link_plugin::setup::Place;
use link_plugin::{describe, files, process};

use crate::program::{self, Program};
use crate::{Error, release};

/// Holds the release that the doctor last succeeded for.
fn stamp(place: &Place) -> PathBuf {
    place.records().join("openclaw-doctored")
}

/// The one that is installed, which after a rollback is not the one that is pinned.
fn release(place: &Place) -> Result<String, Error> {
    let package: serde_json::Value =
        files::read_json(&release::package(&place.release).join("package.json"))?;
    Ok(package["version"].as_str().unwrap_or_default().to_owned())
}

/// A home that this release is about to make needs no doctor.
pub fn note_new_home(place: &Place) -> Result<(), Error> {
    if !program::state_folder(place).exists() {
        files::write(&stamp(place), release(place)?)?;
    }
    Ok(())
}

/// Returns whether the doctor ran, and so may have rewritten the settings. If it fails the
/// gateway may start all the same, and the doctor runs again next time.
pub async fn run_if_due(place: &Place, program: &Program) -> Result<bool, Error> {
    let release = release(place)?;
    if files::read(&stamp(place))?.is_some_and(|done| done.trim_ascii() == release.as_bytes()) {
        return Ok(false);
    }
    let mut doctor = program.command();
    doctor.args(["doctor", "--fix", "--yes", "--non-interactive"]);
    match process::run(
        "OpenClaw's doctor",
        doctor.env_remove(program::READ_ONLY_SETTINGS),
    )
    .await
    {
        Ok(()) => drop(files::write(&stamp(place), release)?),
        Err(error) => eprintln!("{}; it runs again at the next start", describe(&error)),
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use fs_err as fs;

    use super::*;

    #[tokio::test]
    async fn the_doctor_runs_until_it_succeeds_once_for_the_release() {
        let scratch = tempfile::tempdir().unwrap();
        let place = crate::scratch_place(scratch.path());
        let node = place.release.join("runtime/bin/node");
        files::write(&node, "#!/bin/sh\ntest -e cured\n").unwrap();
        fs::set_permissions(&node, std::fs::Permissions::from_mode(0o755)).unwrap();
        files::write(
            &release::package(&place.release).join("package.json"),
            r#"{"version": "2"}"#,
        )
        .unwrap();
        let program = Program::new(&place);
        let start = async || {
            note_new_home(&place).unwrap();
            fs::create_dir_all(program::state_folder(&place)).unwrap();
            run_if_due(&place, &program).await.unwrap()
        };

        assert!(!start().await, "a new home needs no doctor");
        fs::write(stamp(&place), "2026.1.1").unwrap();
        assert!(start().await);
        assert!(start().await, "it failed, so it runs again");
        fs::write(place.home.join("cured"), "").unwrap();
        assert!(start().await);
        assert!(!start().await);
    }
}
