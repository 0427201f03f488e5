//! Documents, pictures and speech, with the real decoders.

mod voice;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::provider::png;
use crate::support::{Answer, Provider, Tier, World, assert_has, assert_lacks, write};

const MODEL: &str = "anthropic/claude-sonnet-5";

fn sample(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/documents");
    folder.join(name)
}

/// An agent on the fake harness, whose supervisor can install what it lacks.
fn online() -> (World, Provider) {
    let mut world = World::fake();
    world.share_store();
    let provider = Provider::for_world(&mut world);
    world.lnk_online("agent start --model").arg(MODEL).ok();
    (world, provider)
}

/// Returns what `lnk` warned of.
fn send(world: &World, file: &Path, text: &str) -> String {
    let send = world.lnk("agent chat send --file").arg(file).arg(text);
    let output = send.slow().output();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    warnings
}

#[test]
fn a_file_from_the_terminal_lands_in_the_inbox_and_a_bad_one_sends_nothing() {
    let (world, provider) = crate::chat::with_provider();
    let notes = world.home().join("my $(notes).txt");
    write(&notes, "plain");
    send(&world, &notes, "Look.");
    assert_has(&provider.last().text(), "Home/Inbox/my_notes.txt");
    assert_eq!(
        fs::read(world.path("Home/Inbox/my_notes.txt")).unwrap(),
        b"plain"
    );

    write(world.home().join("empty"), "");
    for (name, cause) in [
        ("gone", "gone"),
        ("empty", "is empty"),
        (".", "not a regular"),
    ] {
        let send = world.lnk("agent chat send hi --file").arg(&notes);
        send.arg("--file")
            .arg(world.home().join(name))
            .fails_with(cause);
    }
    assert_eq!(world.turns("cli:main").len(), 1);
    assert_eq!(fs::read_dir(world.path("Home/Inbox")).unwrap().count(), 1);
}

#[test]
fn documents_are_read_pictures_are_scaled_and_a_damaged_file_is_named_and_kept() {
    let (world, provider) = online();
    for (name, wanted) in [
        (
            "invoice.pdf",
            "128.50 EUR, café included.\n\n[Page 2]\nPay by",
        ),
        (
            "lease.docx",
            "The rent_is due monthly.\n\n| Item | Amount |",
        ),
        (
            "budget.xlsx",
            "[Sheet Food]\n\"Bread, rye\",3,0.3,6,2027-03-09",
        ),
        (
            "budget.xlsx",
            "[A2 in sheet1 shows the error #DIV/0!.]\n[B2 in sheet1 has the formula =B1*3,",
        ),
        ("plan.pptx", "Quarterly plan\nSpeak slowly"),
        (
            "scan.pdf",
            "[Page 1 has no text, and is shown as a picture.]",
        ),
    ] {
        send(&world, &sample(name), "Read this.");
        assert_has(&provider.last().text(), wanted);
    }
    let read = world.exec("cd Inbox && link read invoice.pdf").ok();
    assert_has(&read, "Invoice 4711");
    assert_lacks(&world.lnk("agent chat show").ok(), "Invoice 4711");

    let wide = world.home().join("wide.png");
    write(&wide, png(9000, 30));
    send(&world, &wide, "!sh echo \"$PROMPT\" > prompt; echo seen");
    assert_has(
        &crate::support::read(world.path("Home/prompt")),
        "picture \"image/jpeg\"",
    );

    for (name, bytes) in [
        ("cut.pdf", &b"%PDF-1.7\n1 0 obj"[..]),
        ("old.doc", b"\xd0\xcf\x11\xe0"),
    ] {
        write(world.home().join(name), bytes);
        let warning = send(&world, &world.home().join(name), "And this?");
        let loss = format!("could not read the file {name}: it ");
        assert_has(&warning, &loss);
        assert_has(&provider.last().text(), &loss);
        assert_eq!(
            fs::read(world.path("Home/Inbox").join(name)).unwrap(),
            bytes
        );
    }

    let outside = format!(
        "ln -s '{}' a.pdf; link read a.pdf",
        sample("invoice.pdf").display()
    );
    world.exec(&outside).fails_with("not a regular file");
}

#[test]
#[ignore = "installs five harnesses; .ci/run runs it"]
fn a_pdf_and_a_large_picture_reach_the_model_on_every_harness() {
    // The real harnesses run with no way to a registry.
    send(&online().0, &sample("scan.pdf"), "Install.");
    for harness in ["openclaw", "hermes", "claude-code", "codex", "nanobot"] {
        let mut world = World::real(harness, Tier::Native);
        let provider = Provider::for_world(&mut world);
        let model = if harness == "codex" {
            "openai/gpt-6-sol"
        } else {
            MODEL
        };
        world.lnk("agent start --model").arg(model).ok();
        let wide = world.home().join("wide.png");
        write(&wide, png(9000, 300));
        let both = world.lnk("agent chat send Read --file").arg(&wide);
        both.arg("--file").arg(sample("invoice.pdf")).ok();
        assert_has(&provider.last().text(), "Total due: 128.50 EUR");
        assert_eq!(provider.last().pictures(), 1, "on {harness}");
        if harness == "hermes" {
            let command = json!({"command": "link read Inbox/invoice.pdf"});
            provider.will([Answer::Tool("terminal", command)]);
            world.send("Again.").ok();
            assert_has(&provider.last().newest_text(), "ninth of March");
        }
    }
}
