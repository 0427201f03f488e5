//! An npm package's install script, from a registry of the test's own.

use std::fs;

use axum::Json;
use axum::http::HeaderMap;
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use sha2::{Digest, Sha512};

use crate::support::{Invocation, World, serve, write};

/// Serves the package `greet`, whose command prints the file `made`. Returns the registry's URL.
fn publish(world: &World, install_script: &str) -> String {
    let mut package = json!({
        "name": "greet", "version": "1.0.0", "bin": {"greet": "greet.js"},
        "scripts": {"postinstall": install_script},
    });
    let source = world.root().join("package");
    write(source.join("package.json"), package.to_string());
    write(
        source.join("greet.js"),
        "#!/usr/bin/env node\nprocess.stdout.write(require('fs').readFileSync(__dirname + '/made'));",
    );
    let mut pack = world.command("tar");
    pack.args(["czf", "greet.tgz", "package"])
        .current_dir(world.root());
    Invocation::new(pack).ok();

    let archive = fs::read(world.root().join("greet.tgz")).unwrap();
    let hash = BASE64_STANDARD.encode(Sha512::digest(&archive));
    package["dist"] = json!({"integrity": format!("sha512-{hash}")});
    let path = "/greet/-/greet-1.0.0.tgz";
    let about = async move |headers: HeaderMap| {
        let (mut package, host) = (package, headers["host"].to_str().unwrap());
        package["dist"]["tarball"] = format!("http://{host}{path}").into();
        Json(
            json!({"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}}),
        )
    };
    let router = axum::Router::new().route("/greet", get(about));
    serve(router.route(path, get(async move || archive)))
}

#[test]
#[ignore = "downloads Node from conda-forge; .ci/run runs it"]
fn an_install_script_reaches_only_its_own_folder() {
    let world = World::fake();
    let [private, planted] = ["diary", "planted"].map(|name| world.home().join(name));
    write(&private, "private");
    let script = format!(
        "echo ran > made; /bin/cat '{}' >> made; echo > '{}'; true",
        private.display(),
        planted.display()
    );
    let registry = publish(&world, &script);
    let add = world.lnk_online("agent program add npm:greet");
    add.env("NPM_CONFIG_REGISTRY", registry).ok();
    assert_eq!(world.exec("greet").ok(), "ran\n");
    assert!(!planted.exists());
}
