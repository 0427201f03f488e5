//! Docker's saved credentials.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::registry::{PASSWORD, Registry, USER, oras};
use super::{PERSONA, author, pull, push};
use crate::support::{World, assert_has, assert_lacks, files_holding, read, write};

pub fn configure(world: &World, config: Value) {
    write(world.home().join(".docker/config.json"), config.to_string());
}

/// Installs `docker-credential-NAME`, which knows only `host`.
pub fn add_helper(world: &mut World, name: &str, host: &str, [user, secret]: [&str; 2]) {
    let answer = json!({"ServerURL": host, "Username": user, "Secret": secret});
    let script = format!(
        "#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}' && exit\n\
         echo 'credentials not found in native keychain'; exit 1\n"
    );
    let helper = world.bin().join(format!("docker-credential-{name}"));
    write(&helper, script);
    fs::set_permissions(helper, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", world.bin().display());
    world.env.push(("PATH".into(), path.into()));
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn the_password_that_a_login_saved_opens_the_registry() {
    let (registry, world) = (Registry::with_password(), author());
    let (host, reference) = (&registry.host, registry.reference("pilot"));
    push(&world, &reference).fails_with(&format!("docker login {host}"));
    let wrong = json!({"username": USER, "password": "wrong-password"});
    configure(&world, json!({"auths": {host: wrong}}));
    let refusal = push(&world, &reference).fails();
    assert_has(&refusal, "does not allow this with the credentials");
    assert_lacks(&refusal, "wrong-password");
    assert!(registry.is_empty());

    let login = oras(&world, &format!("login {host} -u {USER} --password-stdin"));
    login.stdin(PASSWORD).ok();
    push(&world, &reference).ok();
    oras(&world, &format!("pull {reference}:latest")).ok();
    assert_eq!(read(world.home().join("Persona.md")), PERSONA);

    let there = World::empty();
    pull(&there, "main", &reference).fails_with("Docker has none saved");
    let pulling = pull(&there, "main", &reference);
    pulling
        .env("DOCKER_CONFIG", world.home().join(".docker"))
        .ok();
    assert_eq!(read(there.path("Persona.md")), PERSONA);
    assert!(files_holding(&there.home(), PASSWORD).is_empty());
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn a_credential_helper_is_asked_as_docker_asks_it() {
    let (registry, mut world) = (Registry::with_password(), author());
    let (host, reference) = (&registry.host, registry.reference("pilot:v1"));
    add_helper(&mut world, "right", host, [USER, PASSWORD]);
    add_helper(&mut world, "other", "other.example", [USER, PASSWORD]);

    configure(&world, json!({"credsStore": "other"}));
    push(&world, &reference).fails_with("Docker has none saved");
    configure(&world, json!({"credsStore": "gone"}));
    push(&world, &reference).fails_with("docker-credential-gone: it is not on the PATH");
    write(world.home().join(".docker/config.json"), "{\"auths\": ");
    push(&world, &reference).fails_with("config.json");

    configure(&world, json!({"credsStore": "right", "auths": {host: {}}}));
    push(&world, &reference).ok();
    let helpers = json!({host: "right"});
    configure(
        &world,
        json!({"credsStore": "gone", "credHelpers": helpers}),
    );
    pull(&world, "copy", &reference).ok();
    // The real client takes the same helper.
    oras(&world, "pull").arg(&reference).ok();
    assert_eq!(read(world.home().join("Persona.md")), PERSONA);
}
