//! Exporting, restoring, forking, and uninstalling.

mod interrupted;
mod limits;
mod nothing_lost;

use std::fs;
use std::os::unix::fs::symlink;

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::EntryType;

use crate::chat::with_provider;
use crate::support::provider::KEY;
use crate::support::{
    Invocation, Provider, World, assert_has, assert_lacks, files_in, read, write,
};
use crate::switch::skill;

fn lived_in() -> (World, Provider) {
    let (world, provider) = with_provider();
    write(world.harness_path("MEMORY.md"), "- The cat is Miso\n");
    write(world.harness_path("SOUL.md"), "Speak like a pilot.\n");
    write(
        world.harness_path("skills/knots/SKILL.md"),
        skill("knots", "Tie them."),
    );
    write(world.path("Rules/tone.txt"), "Be kind.");
    write(world.path("Home/plans/trip.txt"), "by train");
    symlink("../plans/trip.txt", world.path("Home/plans/latest")).unwrap();
    symlink(
        world.home().join(".config/lnk/keys/anthropic.json"),
        world.path("Home/stolen"),
    )
    .unwrap();
    world.send("I am flying to Oslo.").ok();
    (world, provider)
}

#[test]
fn an_exported_agent_answers_from_another_home_on_either_harness() {
    let (world, _provider) = lived_in();
    let archive = world.home().join("agent.tar.gz");
    assert_has(
        &world.lnk("agent export").arg(&archive).json()["left_out"].to_string(),
        "Home/stolen",
    );
    assert_lacks(
        &Invocation::new(world.command("zcat")).arg(&archive).ok(),
        KEY,
    );
    assert_has(&world.lnk("agent export").arg(&archive).fails(), "--yes");

    for harness in ["other", "fake"] {
        let mut there = World::empty();
        let provider = Provider::for_world(&mut there);
        there
            .lnk("agent create main --harness")
            .arg(harness)
            .arg("--from")
            .arg(&archive)
            .ok();
        there.lnk("agent start").ok();
        there.send("Where to?").ok();
        for kept in ["Miso", "like a pilot", "knots", "Oslo"] {
            assert_eq!(
                provider.last().text().matches(kept).count(),
                1,
                "{kept} on {harness}"
            );
        }
        assert_eq!(read(there.path("Home/plans/latest")), "by train");
        assert_eq!(read(there.path("Rules/tone.txt")), "Be kind.");
        assert_eq!(there.turns("cli:main").len(), 2);
    }
}

#[test]
fn a_fork_is_the_same_character_without_the_chats_and_files() {
    let (world, provider) = lived_in();
    world.lnk("agent create twin --from main").ok();
    world.lnk("agent start --agent twin").ok();
    world.lnk("agent chat send hi --agent twin").ok();
    let sent = provider.last().text();
    assert!(
        sent.contains("Miso")
            && sent.contains("like a pilot")
            && sent.contains("knots")
            && !sent.contains("Oslo")
    );
    assert_eq!(files_in(&world.path("../twin/Home")).len(), 0);
    assert_has(
        &world.lnk("agent create third --from nobody").fails(),
        "no agent or file named nobody",
    );
}

#[test]
fn a_deleted_agent_can_be_brought_back_unless_told_otherwise() {
    let (world, _provider) = lived_in();
    let archive = world.lnk("agent delete --yes").json()["archive"]
        .as_str()
        .unwrap()
        .to_owned();
    world.lnk("agent create main --from").arg(&archive).ok();
    assert_has(&world.lnk("agent memory list").ok(), "Miso");
    world.lnk("agent delete --yes --no-archive").ok();
    assert_eq!(files_in(&world.home().join("Link/Archives")).len(), 1);
}

/// An archive with these settings and one more entry, whose name is written unchecked.
pub fn archive(settings: &str, extra: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    let usual = [
        (EntryType::Regular, "link-agent.json", r#"{"format": 1}"#),
        (EntryType::Regular, "agent.toml", settings),
    ];
    for &(kind, name, text) in usual.iter().chain(extra) {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o4777);
        let size = match (kind, text) {
            (_, "huge") => 9 << 30,
            (EntryType::Regular, _) => text.len() as u64,
            _ => header.set_link_name(text).map(|()| 0).unwrap(),
        };
        header.set_size(size);
        header.set_cksum();
        tar.append(&header, if kind.is_file() { text.as_bytes() } else { b"" })
            .unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

#[test]
fn an_archive_cannot_escape_overflow_or_half_arrive() {
    use EntryType::{Fifo, Link, Regular, Symlink};
    let world = World::empty();
    let settings = "harness = 'fake'";
    let whole = archive(settings, &[(Regular, "Home/file", "text")]);
    let hostile = [
        (
            archive(settings, &[(Regular, "../../../escaped", "x")]),
            "no place",
        ),
        (
            archive(settings, &[(Regular, "Home/../.lnk/journal.sqlite", "x")]),
            "no place",
        ),
        (
            archive(settings, &[(Regular, "Harnesses/fake/home/on-start", "x")]),
            "no place",
        ),
        (
            archive(settings, &[(Symlink, "Persona.md", "../../../.ssh/id")]),
            "no place",
        ),
        (archive(settings, &[(Symlink, "Home/up", "..")]), "no place"),
        (
            archive(
                settings,
                &[(Symlink, "Home/a", "."), (Symlink, "Home/b", "a/..")],
            ),
            "no place",
        ),
        (
            archive(
                settings,
                &[(Symlink, "Home/a", "."), (Symlink, "Home/a/b", "..")],
            ),
            "exists",
        ),
        (
            archive(settings, &[(Link, "Home/hard", "agent.toml")]),
            "no place",
        ),
        (archive(settings, &[(Fifo, "Home/pipe", "x")]), "no place"),
        (archive(settings, &[(Regular, "Home/big", "huge")]), "8 GiB"),
        (whole[..whole.len() - 6].to_vec(), "cannot restore"),
        (b"just some text".to_vec(), "not an agent"),
    ];
    for (bytes, reason) in hostile {
        write(world.home().join("bad.tar.gz"), bytes);
        assert_has(
            &world.lnk("agent create main --from bad.tar.gz").fails(),
            reason,
        );
        assert_eq!(files_in(&world.home()), [world.home().join("bad.tar.gz")]);
    }
    write(world.home().join("good.tar.gz"), whole);
    world.lnk("agent create main --from good.tar.gz").ok();
    assert_eq!(read(world.path("Home/file")), "text");
}

#[test]
fn uninstall_leaves_only_the_users_data_and_says_where() {
    let (world, _provider) = lived_in();
    write(world.home().join("Link/Store/bystander"), "mine");
    assert_has(&world.lnk("uninstall").fails(), "--yes");
    for _ in 0..2 {
        assert_has(&world.lnk("uninstall --yes").ok(), "Link/Agents/main");
    }
    assert_eq!(world.processes(), []);
    let elsewhere = Vec::from_iter(
        files_in(&world.home())
            .into_iter()
            .filter(|file| !file.starts_with(world.path(""))),
    );
    assert_eq!(elsewhere, [world.home().join("Link/Store/bystander")]);
    assert_eq!(
        fs::read_dir(world.home().join("Link/Store"))
            .unwrap()
            .count(),
        1
    );

    world.lnk("agent start").ok();
    assert_has(&world.lnk("agent memory list").ok(), "Miso");
}

#[test]
fn uninstall_spares_the_agents_of_another_lnk_home() {
    let (mut world, _provider) = with_provider();
    world
        .env
        .push(("LNK_STORE".into(), world.home().join("Link/Store").into()));
    world
        .lnk("uninstall --yes")
        .env("LNK_HOME", world.home().join("Other"))
        .ok();
    world
        .env
        .retain(|(name, _)| name == "LNK_STORE" || name == "LNK_SYSTEM_ROOT");
    assert!(world.harness_path("../release/finished").exists());
    world.lnk("agent restart").ok();
    assert_eq!(world.send("hi").ok(), "Noted.\n");
}
