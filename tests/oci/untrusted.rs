//! Artifacts that were tampered with, or that reach for more than a new agent has.

use std::fs;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::EntryType;

use super::registry::{Registry, descriptor, oras};
use super::{PERSONA, author, pull, push};
use crate::support::{World, assert_lacks, files_holding, files_in, read, write};

const TITLE: &str = "org.opencontainers.image.title";

type Layer = (Value, Vec<u8>);

fn file(title: &str, text: &str) -> Layer {
    (json!({"annotations": {TITLE: title}}), text.into())
}

/// A folder with one entry, whose header only claims `size`.
fn folder(title: &str, name: &str, kind: EntryType, size: u64) -> Layer {
    let mut header = tar::Header::new_gnu();
    // The setter would refuse these names.
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_link_name("../Persona.md").unwrap();
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(size);
    header.set_cksum();
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    tar.append(&header, std::io::empty()).unwrap();
    let annotations = json!({TITLE: title, "io.deis.oras.content.unpack": "true"});
    let blob = tar.into_inner().unwrap().finish().unwrap();
    (json!({"annotations": annotations}), blob)
}

#[track_caller]
fn assert_refused(world: &World, reference: &str, cause: &str) {
    pull(world, "main", reference).fails_with(cause);
    let left = fs::read_dir(world.home().join("Link/Agents")).unwrap();
    assert_eq!(left.count(), 0, "after {cause}");
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn a_changed_blob_or_manifest_is_refused() {
    let (registry, world, there) = (Registry::open(), author(), World::empty());
    let tagged = registry.reference("pilot:v1");
    let pushed = push(&world, &tagged).json();
    let pinned = pushed["pinned"].as_str().unwrap();
    let blob = registry.stored(descriptor(PERSONA.as_bytes())["digest"].as_str().unwrap());
    for changed in [&PERSONA.replace("pilot", "thief"), &PERSONA.repeat(2), "S"] {
        write(&blob, changed);
        assert_refused(&there, pinned, "\"Persona.md\" does not match its digest");
    }
    write(&blob, PERSONA);

    let (manifest, original) = (registry.stored(pinned), read(registry.stored(pinned)));
    write(&manifest, original.replace("Persona.md", "Owner.md"));
    assert_refused(&there, pinned, "the manifest does not match its digest");
    write(&manifest, original);
    pull(&there, "main", pinned).ok();
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn an_artifact_that_leaves_its_folder_or_is_too_large_leaves_nothing() {
    let (registry, world) = (Registry::open(), World::empty());
    let outside = world.home().join("escaped").display().to_string();
    let entry = |name: &str, kind| folder("Skills", name, kind, 0);
    let mut oversized = file("big", "x");
    oversized.0["size"] = (1_u64 << 40).into();
    let mut other_tar = entry("Skills/a", EntryType::Regular);
    other_tar.0["annotations"]["io.deis.oras.content.digest"] = descriptor(b"")["digest"].take();
    let misplaced = "is not a plain file or folder inside it";
    for (layer, cause) in [
        (file("../../../../escaped", "x"), misplaced),
        (file(&outside, "x"), misplaced),
        (file("a\nb", "x"), misplaced),
        (folder("..", "../escaped", EntryType::Regular, 0), misplaced),
        (
            entry("Skills/../../../../../escaped", EntryType::Regular),
            misplaced,
        ),
        (entry(&outside, EntryType::Regular), misplaced),
        (entry("Instructions.md", EntryType::Regular), misplaced),
        (entry("Skills/a", EntryType::Symlink), misplaced),
        (entry("Skills/a", EntryType::Link), misplaced),
        (entry("Skills/a", EntryType::Fifo), misplaced),
        (file("./Persona.md", "Again."), "exists"),
        (file("Instructions.md", "\0"), "is not text"),
        (other_tar, "does not match its digest"),
        (oversized, "256 MiB"),
        (
            folder("Skills", "Skills/a", EntryType::Regular, 1 << 30),
            "256 MiB",
        ),
    ] {
        let layers = vec![file("Persona.md", PERSONA), layer];
        assert_refused(&world, &registry.publish(&world, "bad", layers), cause);
    }
    assert!(
        !files_in(&world.root())
            .iter()
            .any(|it| it.ends_with("escaped"))
    );

    let image = registry.publish(&world, "image", vec![(json!({}), "x".into())]);
    assert_refused(&world, &image, "container image");
    let plain = vec![
        file("Persona.md", PERSONA),
        entry("Skills/a", EntryType::Regular),
    ];
    pull(&world, "main", &registry.publish(&world, "good", plain)).ok();
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn an_artifact_brings_no_setting_program_or_running_schedule() {
    let (registry, world) = (Registry::open(), World::empty());
    let folder = world.home().join("pilot");
    write(folder.join("Persona.md"), PERSONA);
    write(folder.join("HEARTBEAT.md"), "- Check the weather\n");
    let names = ["agent.toml", "Contract.md", "programs.lock", "Local/bin/ls"];
    for name in names
        .into_iter()
        .chain([".lnk/agent.last.toml", "Home/.profile"])
    {
        write(folder.join(name), "hosts = ['smuggled.example']\n");
    }
    let reference = registry.reference("pilot:v1");
    oras(&world, &format!("push {reference} pilot")).ok();

    let made = pull(&world, "main", &reference).arg("--yes").ok();
    assert_lacks(&made, ".scratch");
    assert_eq!(read(world.path("Persona.md")), PERSONA);
    let holding = files_holding(&world.path(""), "smuggled");
    assert_eq!(holding.len(), 6);
    let kept = world.path("Home/persona");
    assert!(
        holding.iter().all(|it| it.starts_with(&kept)),
        "{holding:?}"
    );
    let schedules = world.lnk("agent schedule list").json();
    assert_eq!(schedules[0]["paused"], true, "{schedules}");
}
