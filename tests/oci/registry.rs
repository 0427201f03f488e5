//! Debian's `docker-registry` on loopback, and the `oras` command.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::{Invocation, World, eventually, read, write};

pub const USER: &str = "keeper";
pub const PASSWORD: &str = "correct:horse battery";
/// Of [`PASSWORD`].
const BCRYPT: &str = "$2b$04$abcdefghijklmnopqrstuuUGr0poYP9ieiz3QPC3akBzCNJ7HzN6.";

pub struct Registry {
    pub host: String,
    folder: TempDir,
    process: Child,
}

impl Registry {
    pub fn open() -> Self {
        Self::with(|_| json!({}))
    }

    pub fn with_password() -> Self {
        Self::with(|folder| {
            let users = folder.path().join("users");
            write(&users, format!("{USER}:{BCRYPT}\n"));
            json!({"auth": {"htpasswd": {"realm": "test", "path": users}}})
        })
    }

    /// `settings` gives the further sections of its configuration.
    pub fn with(settings: impl FnOnce(&TempDir) -> Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [config, log] = ["config.yml", "log"].map(|name| folder.path().join(name));
        let mut settings = settings(&folder);
        settings["version"] = "0.1".into();
        settings["http"] = json!({"addr": "127.0.0.1:0"});
        settings["storage"] = json!({"filesystem": {"rootdirectory": folder.path()}});
        write(&config, settings.to_string());
        let output = File::create(&log).unwrap();
        let process = Command::new(on_path("docker-registry"))
            .env_clear()
            .arg("serve")
            .arg(config)
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn()
            .unwrap();
        let mut registry = Self {
            host: String::new(),
            folder,
            process,
        };
        eventually("the registry listens", || {
            let log = read(&log);
            assert!(registry.process.try_wait().unwrap().is_none(), "{log}");
            let host = log.split_once("listening on ");
            let host = host.and_then(|(_, rest)| rest.split_once('"'));
            registry.host = host.unwrap_or_default().0.into();
            host.is_some()
        });
        registry
    }

    pub fn reference(&self, name: &str) -> String {
        format!("{}/{name}", self.host)
    }

    /// The file in which it keeps a blob or a manifest.
    pub fn stored(&self, digest: &str) -> PathBuf {
        let hash = digest.rsplit(':').next().unwrap();
        let path = format!("docker/registry/v2/blobs/sha256/{}/{hash}/data", &hash[..2]);
        self.folder.path().join(path)
    }

    pub fn is_empty(&self) -> bool {
        !self.folder.path().join("docker").exists()
    }

    /// Publishes layers as they are, which `oras push` would not. Each is a descriptor's other
    /// fields and a blob.
    pub fn publish(&self, world: &World, name: &str, layers: Vec<(Value, Vec<u8>)>) -> String {
        let (reference, file) = (self.reference(name), world.root().join("blob"));
        let describe = |(fields, blob): (Value, Vec<u8>)| {
            fs::write(&file, &blob).unwrap();
            oras(world, "blob push").arg(&reference).arg(&file).ok();
            let mut descriptor = descriptor(&blob);
            let fields = fields.as_object().unwrap().clone();
            descriptor.as_object_mut().unwrap().extend(fields);
            descriptor
        };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": describe((json!({}), "{}".into())),
            "layers": Vec::from_iter(layers.into_iter().map(describe)),
        });
        fs::write(&file, manifest.to_string()).unwrap();
        let reference = format!("{reference}:latest");
        oras(world, "manifest push").arg(&reference).arg(&file).ok();
        reference
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

pub fn descriptor(blob: &[u8]) -> Value {
    json!({
        "mediaType": "application/octet-stream",
        "digest": format!("sha256:{}", hex::encode(Sha256::digest(blob))),
        "size": blob.len(),
    })
}

/// `oras` with the words of `line`, in the world's home.
pub fn oras(world: &World, line: &str) -> Invocation {
    let mut oras = world.command(on_path("oras"));
    oras.args(line.split_whitespace()).arg("--plain-http");
    Invocation::new(oras)
}

fn on_path(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let mut places = std::env::split_paths(&path).map(|folder| folder.join(program));
    let found = places.find(|place| place.is_file());
    found.unwrap_or_else(|| panic!("{program} is not on the PATH"))
}
