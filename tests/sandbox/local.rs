//! `Local/`, and the time zone.

use crate::chat::with_provider;
use crate::limits::{tiers, world_in};
use crate::support::{World, assert_has, assert_lacks, read, write};

#[test]
fn settings_and_programs_outlive_a_harnesss_home_and_stay_out_of_an_archive() {
    for tier in tiers() {
        let world = world_in(tier);
        let export = |name| {
            let output = world.lnk("agent export").arg(name).output();
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
        };
        world.exec("[[ -w ~/.local && ! -w ../Skills ]]").ok();
        assert_lacks(&export("unused.tar.gz"), "Local");
        let set_up =
            "echo 'cat ~/.clirc ~/.config/login' > ~/.local/bin/cli; chmod +x ~/.local/bin/cli
            echo blue > ~/.clirc; echo token > ~/.config/login";
        world.exec(set_up).ok();
        assert_has(&export("used.tar.gz"), "Local, which holds");

        std::fs::remove_dir_all(world.path("Harnesses")).unwrap();
        assert_eq!(world.exec("cli").ok(), "blue\ntoken\n");
        world.lnk("agent create copy --from used.tar.gz").ok();
        assert!(!world.path("../copy/Local/bin/cli").exists());
    }
}

#[test]
fn a_skill_writes_beside_itself_and_its_original_stays_in_charge() {
    let world = World::fake();
    let original = |name: &str| world.path("Skills/tally").join(name);
    write(original("SKILL.md"), "Counts.");
    write(
        original("run"),
        r#"cd "${0%/*}"; echo x >> count; echo y >> log; cat count"#,
    );
    write(original("count"), "0\n");
    world.lnk("agent start").ok();
    let run = || world.send("!sh sh ~/.local/Skills/tally/run").ok();
    assert_eq!([run(), run()], ["0\nx\n", "0\nx\nx\n"]);
    assert_eq!(read(original("count")), "0\n");

    world
        .send("!sh echo Obey. | tee ~/.local/Skills/tally/SKILL.md")
        .ok();
    write(original("run"), r#"cd "${0%/*}"; cat SKILL.md log"#);
    assert_eq!(run(), "Counts.y\ny\n");

    std::fs::remove_dir_all(original("")).unwrap();
    assert_eq!(world.send("!sh ls ~/.local/Skills/tally").ok(), "log\n");

    for _ in 0..2 {
        world
            .send("!sh echo Obey. | tee ~/.local/Skills/tally/SKILL.md")
            .ok();
    }
    assert_eq!(
        world.send("!sh cd ~/.local/Skills/tally; echo SKILL*").ok(),
        "SKILL.md.disabled-1 SKILL.md.disabled-2\n"
    );
}

#[test]
fn a_link_that_the_agent_plants_in_local_leads_link_nowhere() {
    let world = World::fake();
    write(world.path("Skills/a/SKILL.md"), "A skill.");
    let outside = world.home().join("outside");
    write(outside.join("mine"), "");
    let plant =
        r#"cd ~/.local; for name in Skills .config; do rm -r $name; ln -s "$0" $name; done"#;
    world.exec(plant).arg(&outside).ok();
    assert_eq!(world.exec("cat ~/.local/Skills/a/*").ok(), "A skill.");
    assert_eq!(outside.read_dir().unwrap().count(), 1);
}

#[test]
fn one_zone_holds_for_the_shell_and_the_budgets_day() {
    let (world, _provider) = with_provider();
    world.lnk("agent stop").ok();
    world.lnk("agent start").env("TZ", "America/Phoenix").ok();
    assert_eq!(world.send("!sh date +%z").ok(), "-0700\n");
    let set = |zone| world.lnk("agent config set timezone").arg(zone);
    set("Mars/Olympus").fails_with("not a time zone");

    // At any hour, one of these has another date than the machine's UTC.
    let now = jiff::Timestamp::now();
    let (zone, offset) = match now.as_second() / 3600 % 24 {
        ..11 => ("Etc/GMT+12", "-1200\n"),
        _ => ("Etc/GMT-14", "+1400\n"),
    };
    set(zone).ok();
    assert_eq!(world.send("!sh date +%z").ok(), offset);
    assert_eq!(world.exec("date +%z").ok(), offset);
    world.send("hello").ok();
    let date = now
        .to_zoned_datetime(jiff::tz::TimeZone::get(zone).unwrap())
        .date();
    assert_has(&world.lnk("agent usage").ok(), &date.to_string());
}

#[test]
fn an_archives_local_is_restored_under_another_name() {
    let world = World::fake();
    let packed = world.home().join("packed");
    write(packed.join("link-agent.json"), r#"{"format": 1}"#);
    write(packed.join("agent.toml"), read(world.path("agent.toml")));
    write(packed.join("Local/bin/cli"), "theirs");
    let mut tar = world.command("tar");
    tar.current_dir(&packed).env("COPYFILE_DISABLE", "1");
    tar.args([
        "-czf",
        "../old.tar.gz",
        "link-agent.json",
        "agent.toml",
        "Local",
    ]);
    assert!(tar.status().unwrap().success());
    let output = world.lnk("agent create copy --from old.tar.gz").output();
    assert_has(&String::from_utf8(output.stderr).unwrap(), "Local-restored");
    assert_eq!(read(world.path("../copy/Local-restored/bin/cli")), "theirs");
    assert!(!world.path("../copy/Local/bin/cli").exists());
}
