//! Which plugins `lnk` accepts: those beside it, and signed ones that the user adds.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use axum::extract::Path as Segment;
use axum::http::StatusCode;
use flate2::Compression;
use flate2::write::GzEncoder;
use minisign::{KeyAlgorithm, KeyPair};
use serde_json::{Value, json};

use crate::support::{Invocation, World, assert_has, assert_lacks, files_in, read, serve, write};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What `TELLTALE` says, which `lnk` would repeat.
const RAN: &str = "the plugin ran";
const TELLTALE: &[u8] = b"#!/bin/sh\necho the plugin ran >&2; exit 1";

/// Someone who signs plugins, and a user who adds them.
struct Maker<'a> {
    world: &'a World,
    keys: KeyPair,
}

impl<'a> Maker<'a> {
    fn new(world: &'a World) -> Self {
        let keys = KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519).unwrap();
        Self { world, keys }
    }

    fn publish(&self, name: &str, version: &str, program: &[u8]) -> PathBuf {
        let file = format!("lnk-{name}-{version}-{OS}-{ARCH}.tar.gz");
        let archive = self.world.root().join("published").join(file);
        write(&archive, pack(&format!("lnk-{name}"), program));
        self.sign(
            &archive,
            &format!("lnk-plugin {name} {version} {OS}-{ARCH}"),
        );
        archive
    }

    /// The plugin `demo`, whose one harness has `fields` in its manifest.
    fn demo(&self, version: &str, fields: Value) -> PathBuf {
        self.publish("demo", version, &printing(&manifest(version, fields)))
    }

    fn sign(&self, archive: &Path, comment: &str) {
        let bytes = fs::File::open(archive).unwrap();
        let signature = minisign::sign(None, &self.keys.sk, bytes, Some(comment), None);
        write(signature_of(archive), signature.unwrap().into_string());
    }

    fn offer(&self, source: impl AsRef<Path>) -> Invocation {
        let add = self.world.lnk("plugin add").arg(source.as_ref());
        add.arg("--key").arg(self.keys.pk.to_base64())
    }

    fn add(&self, source: impl AsRef<Path>) -> Invocation {
        self.offer(source).arg("--yes")
    }

    #[track_caller]
    fn assert_refused(&self, archive: &Path, cause: &str) {
        let before = installed(self.world);
        let error = self.add(archive).fails();
        assert_has(&error, cause);
        assert_lacks(&error, RAN);
        assert_eq!(installed(self.world), before);
    }
}

fn pack(name: &str, contents: &[u8]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    let mut header = tar::Header::new_gnu();
    header.set_size(contents.len() as u64);
    archive.append_data(&mut header, name, contents).unwrap();
    archive.into_inner().unwrap().finish().unwrap()
}

fn signature_of(archive: &Path) -> PathBuf {
    archive.with_added_extension("minisig")
}

fn manifest(version: &str, fields: Value) -> Value {
    let mut harness = json!({
        "name": "demo", "title": "Demo", "release": "1", "install": {},
        "model": {"dialects": ["openai-chat"], "minWindow": 1},
    });
    let fields = fields.as_object().unwrap().clone();
    harness.as_object_mut().unwrap().extend(fields);
    json!({"protocol": 1, "version": version, "harnesses": [harness]})
}

fn printing(manifest: &Value) -> Vec<u8> {
    let quoted = manifest.to_string().replace('\'', r"'\''");
    format!("#!/bin/sh\nprintf %s '{quoted}'\n").into()
}

/// A version that suits `lnk`, and is later.
fn later(patch: u32) -> String {
    format!("{}.{}", VERSION.rsplit_once('.').unwrap().0, 100 + patch)
}

/// Every file of the added plugins, with its contents.
fn installed(world: &World) -> Vec<(PathBuf, String)> {
    let files = files_in(&world.home().join("Link/Plugins")).into_iter();
    let files = files.filter(|file| !file.ends_with(".lock"));
    files.map(|file| (file.clone(), read(file))).collect()
}

fn listed(world: &World, name: &str) -> Value {
    let plugins = world.lnk("plugin list").json();
    let mut plugins = plugins.as_array().unwrap().iter();
    let found = plugins.find(|plugin| plugin["plugin"] == name);
    found.cloned().unwrap_or_default()
}

#[test]
fn a_plugin_added_from_a_url_runs_an_agent_until_it_is_removed() {
    let world = World::empty();
    let (maker, fake) = (Maker::new(&world), world.bin().join("lnk-fake"));
    let archive = maker.publish("fake", VERSION, &fs::read(&fake).unwrap());
    fs::remove_file(fake).unwrap();
    let published = archive.parent().unwrap().to_owned();
    let file = async move |Segment(name): Segment<String>| {
        fs::read(published.join(name)).map_err(|_| StatusCode::NOT_FOUND)
    };
    let site = serve(axum::Router::new().route("/{name}", axum::routing::get(file)));
    let key_file = world.home().join("maker.pub");
    write(&key_file, maker.keys.pk.to_box().unwrap().into_string());

    let url = format!(
        "{site}/{}?from=a-page",
        archive.file_name().unwrap().display()
    );
    world.lnk("plugin add --yes --key maker.pub").arg(url).ok();
    assert_eq!(
        listed(&world, "fake")["harnesses"],
        json!(["fake", "other"])
    );
    world
        .lnk("agent create main --harness fake --model echo")
        .ok();
    world.lnk("agent start").ok();
    assert_has(&world.send("Anyone home?").ok(), "Anyone home?");
    world.lnk("agent stop").ok();

    assert_has(&world.lnk("plugin remove fake").fails(), "start: main");
    world.lnk("plugin remove fake --yes").ok();
    assert_eq!(installed(&world), []);
    assert_has(&world.lnk("agent start").fails(), "no plugin offers");
    assert_has(&world.lnk("plugin remove hermes").fails(), "was added");
    assert_has(&maker.add(format!("{site}/gone")).fails(), "no file");
}

#[test]
fn what_its_signature_does_not_vouch_for_is_never_run() {
    let world = World::empty();
    let maker = Maker::new(&world);
    let fresh = || maker.publish("demo", VERSION, TELLTALE);
    let archive = fresh();
    assert_has(&maker.add(&archive).fails(), RAN);

    let keyless = world.lnk("plugin add --yes").arg(&archive).fails();
    assert_has(&keyless, "--key");
    Maker::new(&world).assert_refused(&archive, "not signed with the key");
    write(&archive, pack("lnk-demo", &[TELLTALE, b"\n"].concat()));
    maker.assert_refused(&archive, "does not match its signature");

    let signature = signature_of(&fresh());
    write(&signature, read(&signature).replace(VERSION, &later(0)));
    maker.assert_refused(&archive, "does not match its signature");
    write(&signature, "trust me");
    maker.assert_refused(&archive, "not one that minisign made");
    fs::remove_file(&signature).unwrap();
    maker.assert_refused(&archive, "is not signed");

    for (name, version) in [("another", VERSION), ("demo", &later(0))] {
        let swapped = maker.publish(name, version, TELLTALE);
        fs::rename(signature_of(&swapped), &signature).unwrap();
        fs::rename(swapped, &archive).unwrap();
        maker.assert_refused(&archive, &format!("something else: {name} {version}"));
    }
    for (comment, cause) in [
        ("timestamp:1".into(), "names no plugin"),
        (
            format!("lnk-plugin .. {VERSION} {OS}-{ARCH}"),
            "names no plugin",
        ),
        (format!("lnk-plugin demo {VERSION} plan9-mips"), "built for"),
    ] {
        maker.sign(&fresh(), &comment);
        maker.assert_refused(&archive, cause);
    }
    let too_new = maker.publish("demo", "99.0.0", TELLTALE);
    maker.assert_refused(&too_new, "does not suit lnk");

    write(&archive, pack("lnk-another", TELLTALE));
    maker.sign(&archive, &format!("lnk-plugin demo {VERSION} {OS}-{ARCH}"));
    maker.assert_refused(&archive, "no file named lnk-demo");
}

#[test]
fn a_plugin_gives_way_only_to_a_later_one_from_its_signer() {
    let world = World::empty();
    let (maker, stranger) = (Maker::new(&world), Maker::new(&world));
    maker.add(maker.demo(&later(1), json!({}))).ok();

    let older = maker.publish("demo", &later(0), TELLTALE);
    maker.assert_refused(&older, "older than the installed");
    let foreign = stranger.publish("demo", &later(2), TELLTALE);
    stranger.assert_refused(&foreign, "not signed with this key");
    let relabelled = maker.publish("demo", &later(2), &printing(&manifest(VERSION, json!({}))));
    maker.assert_refused(&relabelled, "says that it is");
    let namesake = maker.publish("fake", &later(2), TELLTALE);
    maker.assert_refused(&namesake, "only the release key");
    let usurper = maker.demo(&later(2), json!({"name": "other"}));
    maker.assert_refused(&usurper, "offered by the plugin fake already");

    maker.add(maker.demo(&later(2), json!({}))).ok();
    assert_eq!(listed(&world, "demo")["version"], later(2));

    write(world.home().join("Link/Plugins/demo/plugin.json"), "{");
    assert_has(&listed(&world, "demo")["error"].to_string(), "add it again");
    world.lnk("plugin remove demo").ok();
}

#[test]
fn what_it_asks_for_is_shown_before_the_yes() {
    let world = World::empty();
    let maker = Maker::new(&world);
    let asking = |folder: &str| {
        let grants = json!({"grants": {"port": true, "tmpFolder": folder}});
        maker.offer(maker.demo(VERSION, grants)).fails()
    };

    let shown = asking("demo-locks-{uid}");
    let own = format!("\"/tmp/demo-locks-{}\"", nix::unistd::getuid());
    for wanted in ["one loopback port", &own, "pass --yes"] {
        assert_has(&shown, wanted);
    }
    assert_lacks(&shown, "WARNING");

    let theirs = tempfile::tempdir_in("/tmp").unwrap();
    let shown = asking(theirs.path().file_name().unwrap().to_str().unwrap());
    assert_has(&shown, "may be another program's");
    assert_has(&shown, "exists already");

    let trace = |path| json!({"role": "state", "path": path, "signs": [{"holds": "*"}]});
    let traces = ["~/.demo", "~/.demolition", "~/.gnupg", "~/a\nb"].map(trace);
    let footprint = json!({"formerNames": ["gnupg"], "traces": traces, "commands": ["gnupg*"]});
    let archive = maker.demo(VERSION, json!({"footprint": footprint}));
    let shown = maker.offer(archive).fails();
    assert_has(&shown, "- claims \"~/.demo\"");
    for foreign in ["~/.demolition", "~/.gnupg", "~/a\nb", "gnupg*"] {
        assert_has(&shown, &format!("- WARNING: claims {foreign:?}"));
    }
    assert_eq!(installed(&world), []);
}

#[test]
fn manifest_runs_sandboxed_and_is_not_asked_again() {
    let world = World::empty();
    let maker = Maker::new(&world);
    let (diary, mark) = (world.home().join("diary"), world.home().join("mark"));
    write(&diary, "private");
    let program = format!(
        "#!/bin/sh\necho >'{}'\nprintf '{}' \"$(cat '{}' || echo unread)\"",
        mark.display(),
        manifest(VERSION, json!({"release": "%s"})),
        diary.display(),
    );

    let archive = maker.publish("demo", VERSION, program.as_bytes());
    let added = maker.add(archive).json();
    assert_eq!(added["harnesses"][0]["release"], "unread");
    assert!(!mark.exists());

    let changed = printing(&manifest(VERSION, json!({"name": "changed"})));
    write(added["path"].as_str().unwrap(), changed);
    assert_eq!(listed(&world, "demo")["harnesses"], json!(["demo"]));
}

#[test]
fn only_a_runtime_that_link_pins_may_install_packages() {
    let world = World::empty();
    let (maker, platform) = (Maker::new(&world), format!("{OS}-{ARCH}"));
    let demo = |runtime: &Value, packages: &Value| {
        let install = json!({"runtime": {&platform: runtime}, "packages": packages});
        maker.demo(VERSION, json!({"install": install}))
    };
    let packages = json!({"python": {"requirements": ""}});
    let pins: Value =
        serde_json::from_str(include_str!("../link-plugin/pins/python.json")).unwrap();
    let own = json!({"archive": {"url": "https://example.org/r.tar.gz", "sha256": "0"}});
    let mut widened = pins["linux-x86_64"].clone();
    widened["conda"][0]["sha256"] = json!("0");

    for unknown in [&own, &widened] {
        maker.assert_refused(&demo(unknown, &packages), "runtime that Link does not know");
    }
    let from_a_folder = json!({"python": {"requirements": "a @ file:///a"}});
    maker.assert_refused(
        &demo(&pins[&platform], &from_a_folder),
        "outside their registry",
    );
    maker.add(demo(&pins[&platform], &packages)).ok();
    maker.add(demo(&own, &Value::Null)).ok();
}

#[test]
fn a_signed_plugin_cannot_ask_for_a_file_of_the_users() {
    let world = World::empty();
    let (maker, path) = (Maker::new(&world), world.home().join("diary"));
    let runtime = json!({"executable": {"name": "a", "path": path, "sha256": "0"}});
    let install = json!({"install": {"runtime": {format!("{OS}-{ARCH}"): runtime}}});
    maker.assert_refused(&maker.demo(VERSION, install), "a file on this machine");
}

#[test]
fn the_real_plugins_pins_pass_as_a_strangers() {
    let world = World::empty();
    let maker = Maker::new(&world);
    for plugin in ["lnk-openclaw", "lnk-hermes"] {
        let mut real = world.command(world.bin().join(plugin));
        real.arg("manifest");
        let real: Value = serde_json::from_str(&Invocation::new(real).ok()).unwrap();
        let install = json!({"install": real["harnesses"][0]["install"]});
        maker.add(maker.demo(VERSION, install)).ok();
    }
}

#[test]
fn a_plugin_beside_lnk_must_be_at_its_version() {
    let world = World::empty();
    let maker = Maker::new(&world);
    // Added first, so that `lnk` writes it: a file that this process wrote may not run at once.
    let added = maker.add(maker.demo(&later(0), json!({}))).json();
    let moved = world.root().join("moved");
    fs::rename(added["path"].as_str().unwrap(), &moved).unwrap();
    symlink(moved, world.bin().join("lnk-demo")).unwrap();

    let error = world.lnk("agent create main --harness demo").fails();
    assert_has(&error, &format!("is version {}", later(0)));
    assert_has(&error, "from the same release");
    world.lnk("agent create main --harness fake").ok();
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let world = World::empty();
    write(
        world.home().join("lnk.bash"),
        world.lnk("completions bash").ok(),
    );
    let mut bash = world.command("bash");
    bash.arg("-c").arg(
        "source lnk.bash; COMP_WORDS=(lnk plugin rem); COMP_CWORD=2; \
         _lnk lnk rem plugin; echo ${COMPREPLY[*]}",
    );
    assert_eq!(Invocation::new(bash).ok(), "remove\n");

    world.lnk("man pages").ok();
    assert_has(&read(world.home().join("pages/lnk.1")), r"lnk\-plugin(1)");
    assert_has(
        &read(world.home().join("pages/lnk-plugin-add.1")),
        "minisig",
    );
}
