//! A conda channel of the test's own, and locks that name its packages.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::{env, fs};

use axum::http::{StatusCode, Uri};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Invocation, World, serve, write};

#[derive(Default)]
struct Served {
    files: HashMap<String, Vec<u8>>,
    downloads: usize,
}

pub struct Channel(Arc<Mutex<Served>>);

impl Channel {
    pub fn for_world(world: &mut World) -> Self {
        let served = Arc::<Mutex<Served>>::default();
        let shared = Arc::clone(&served);
        let url = serve(axum::Router::new().fallback(async move |uri: Uri| {
            let mut served = shared.lock().unwrap();
            served.downloads += 1;
            let file = served.files.get(uri.path()).cloned();
            file.ok_or(StatusCode::NOT_FOUND)
        }));
        let channel = format!("{url}/channel");
        world.env.push(("LNK_CONDA_CHANNEL".into(), channel.into()));
        Self(served)
    }

    pub fn downloads(&self) -> usize {
        self.0.lock().unwrap().downloads
    }

    /// Publishes a package with one command of its own name, and a script that conda would run
    /// as it installs. Returns the package's record.
    pub fn publish(&self, world: &World, name: &str) -> Value {
        let source = world.root().join("packages").join(name);
        let mut record = json!({
            "name": name, "version": "1!2.0", "build": "0", "build_number": 0,
            "subdir": "noarch", "depends": [],
        });
        let marker = world.root().join("script-ran");
        let files = [
            (format!("bin/{name}"), format!("echo {name} says \"$@\"")),
            (
                format!("bin/.{name}-post-link.sh"),
                format!("touch '{}'", marker.display()),
            ),
        ];
        for (path, script) in &files {
            write(source.join(path), format!("#!/bin/sh\n{script}\n"));
        }
        write(source.join("info/index.json"), record.to_string());
        let paths = files.map(|(path, _)| json!({"_path": path, "path_type": "hardlink"}));
        let paths = json!({"paths_version": 1, "paths": paths});
        write(source.join("info/paths.json"), paths.to_string());
        let mut pack = world.command("sh");
        pack.args(["-c", "chmod +x bin/* && tar cjf ../packed info bin"]);
        pack.current_dir(&source);
        Invocation::new(pack).ok();

        let bytes = fs::read(source.with_file_name("packed")).unwrap();
        let file = format!("{name}-1!2.0-0.tar.bz2");
        record["sha256"] = hex::encode(Sha256::digest(&bytes)).into();
        record["size"] = bytes.len().into();
        record["fn"] = file.as_str().into();
        let mut served = self.0.lock().unwrap();
        served
            .files
            .insert(format!("/channel/noarch/{file}"), bytes);
        record
    }
}

/// Lists a program with this lock, as an archive from another machine would.
pub fn list_with_lock(world: &World, program: &str, contents: Value) {
    let platform = format!("{}-{}", env::consts::OS, env::consts::ARCH);
    let mut lock = json!({"version": "2.0", "platform": platform});
    let fields = contents.as_object().unwrap().clone();
    lock.as_object_mut().unwrap().extend(fields);
    write(
        world.path("programs.lock"),
        json!({program: lock}).to_string(),
    );
    let list = json!([program]).to_string();
    world.lnk("agent config set programs").arg(list).ok();
}
