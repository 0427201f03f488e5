//! Does the kubelet's part for the chart's one pod: makes its volumes, and runs it under runc with
//! containerd's defaults. The pod's network is the test's own.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Invocation, Running, read, write};

pub struct Pod {
    /// What `scripts/check-image` has prepared, and the volumes.
    folder: PathBuf,
    /// All that the chart rendered.
    objects: Vec<Value>,
    spec: Value,
}

impl Pod {
    /// `secrets` holds each Secret's data, by the Secret's name.
    pub fn render(values: &Value, secrets: &Value) -> Self {
        let folder = std::env::var_os("LNK_TEST_BUNDLE").expect("run scripts/check-image");
        let mut helm = Command::new("helm");
        helm.args(["template", "fleet", "deploy/chart", "--values=-"]);
        let yaml = Invocation::new(helm).stdin(values.to_string()).ok();
        let mut convert = Command::new("kubectl");
        convert.args(["label", "--local", "--filename=-", "--output=json", "a=b"]);
        let text = Invocation::new(convert).stdin(yaml).ok();
        let objects = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
        let objects = Vec::from_iter(objects.map(Result::unwrap));
        let set = objects.iter().find(|it| it["kind"] == "StatefulSet");
        let set = set.unwrap()["spec"].clone();
        let pod = Self {
            folder: folder.into(),
            spec: set["template"]["spec"].clone(),
            objects,
        };
        for claim in items(&set["volumeClaimTemplates"]) {
            pod.make_folder(text_of(&claim["metadata"]["name"]));
        }
        for volume in items(&pod.spec["volumes"]) {
            pod.fill(volume, secrets);
        }
        pod
    }

    pub fn container(&self) -> &Value {
        &self.spec["containers"][0]
    }

    pub fn volume(&self, name: &str) -> PathBuf {
        self.folder.join("volumes").join(name)
    }

    /// As `fsGroup` leaves it.
    fn make_folder(&self, name: &str) -> PathBuf {
        let folder = self.volume(name);
        fs::create_dir_all(&folder).unwrap();
        self.give_to_group(&folder, 0o2775);
        folder
    }

    fn give_to_group(&self, path: &Path, mode: u32) {
        let group = self.spec["securityContext"]["fsGroup"].as_u64().unwrap();
        chown(path, None, Some(group.try_into().unwrap())).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    /// Only a claim outlasts its pod.
    fn fill(&self, volume: &Value, secrets: &Value) {
        let name = text_of(&volume["name"]);
        fs::remove_dir_all(self.volume(name)).ok();
        let folder = self.make_folder(name);
        if let Some(wanted) = volume.get("configMap") {
            let is_it =
                |it: &&Value| it["kind"] == "ConfigMap" && it["metadata"]["name"] == wanted["name"];
            let map = self.objects.iter().find(is_it).unwrap();
            for (name, contents) in map["data"].as_object().unwrap() {
                write(folder.join(name), text_of(contents));
            }
        }
        for source in items(&volume["projected"]["sources"]) {
            let data = &secrets[text_of(&source["secret"]["name"])];
            for item in items(&source["secret"]["items"]) {
                let path = folder.join(text_of(&item["path"]));
                write(&path, text_of(&data[text_of(&item["key"])]));
                let mode = volume["projected"]["defaultMode"].as_u64().unwrap();
                self.give_to_group(&path, mode.try_into().unwrap());
            }
        }
    }

    pub fn start(&self, name: &str) -> Container {
        let bundle = self.folder.join(name);
        write(bundle.join("config.json"), self.runtime_spec().to_string());
        let mut container = Container {
            name: format!("lnk-test-{}-{name}", std::process::id()),
            state: self.folder.join("runc"),
            running: None,
        };
        let run = container.runc("run").arg("--bundle").arg(bundle);
        container.running = Some(run.arg(&container.name).spawn());
        container
    }

    fn runtime_spec(&self) -> Value {
        let parsed = |file| serde_json::from_str::<Value>(&read(self.folder.join(file))).unwrap();
        let (mut spec, image) = (parsed("containerd.json"), parsed("image/config.json"));
        let (container, pod) = (self.container(), &self.spec["securityContext"]);
        let own = &container["securityContext"];
        // containerd's profile and capabilities were made for these two settings.
        assert_eq!(pod["seccompProfile"]["type"], "RuntimeDefault");
        assert_eq!(own["capabilities"], json!({"drop": ["ALL"]}));

        let variables = items(&container["env"]).iter();
        let variables = variables
            .map(|it| format!("{}={}", text_of(&it["name"]), text_of(&it["value"])).into());
        let env = items(&image["process"]["env"]).iter().cloned();
        spec["process"] = json!({
            "user": {"uid": pod["runAsUser"], "gid": pod["runAsGroup"], "additionalGids": [pod["fsGroup"]]},
            "args": ([items(&image["process"]["args"]), items(&container["args"])].concat()),
            "env": Vec::from_iter(env.chain(variables)),
            "cwd": image["process"]["cwd"],
            "capabilities": spec["process"]["capabilities"],
            "noNewPrivileges": own["allowPrivilegeEscalation"] == false,
        });
        let root = self.folder.join("image/rootfs");
        spec["root"] = json!({"path": root, "readonly": own["readOnlyRootFilesystem"]});

        let mounts = spec["mounts"].as_array_mut().unwrap();
        // For Kubernetes, containerd leaves this one out.
        mounts.retain(|it| it["destination"] != "/run");
        for mount in items(&container["volumeMounts"]) {
            let access = if mount["readOnly"] == true {
                "ro"
            } else {
                "rw"
            };
            mounts.push(json!({
                "destination": mount["mountPath"],
                "source": self.volume(text_of(&mount["name"])),
                "type": "bind",
                "options": ["rbind", access],
            }));
        }
        let linux = spec["linux"].as_object_mut().unwrap();
        // runc then makes a cgroup beneath the test's own.
        linux.remove("cgroupsPath");
        let namespaces = linux["namespaces"].as_array_mut().unwrap();
        namespaces.retain(|it| it["type"] != "network");
        spec
    }
}

pub struct Container {
    name: String,
    state: PathBuf,
    running: Option<Running>,
}

impl Container {
    fn runc(&self, verb: &str) -> Invocation {
        let mut runc = Command::new("runc");
        runc.arg("--root").arg(&self.state).arg(verb);
        Invocation::new(runc)
    }

    /// As `kubectl exec` does.
    pub fn exec(&self, line: &str) -> Invocation {
        let mut exec = self.runc("exec").arg(&self.name);
        exec.command.args(line.split_whitespace());
        exec
    }

    pub fn signal(&self, signal: &str) {
        self.runc("kill").arg(&self.name).arg(signal).ok();
    }

    /// Its exit status and its log.
    pub fn wait(mut self) -> (Option<i32>, String) {
        let output = self.running.take().unwrap().output();
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        (output.status.code(), log)
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            self.runc("delete").arg("--force").arg(&self.name).output();
            println!("{}", String::from_utf8_lossy(&running.output().stderr));
        }
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn text_of(value: &Value) -> &str {
    value.as_str().unwrap()
}
