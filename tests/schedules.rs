//! Schedules, and the agent's own `link` command.

use serde_json::Value;

use crate::phone::fakes::{Phone, Service};
use crate::support::{Answer, Provider, World, assert_has, assert_lacks, eventually, read, write};

/// Gives the world a clock of its own, for [`set_clock`].
pub fn with_clock(world: &mut World) {
    world
        .env
        .push(("LNK_TEST_CLOCK".into(), world.root().join("clock").into()));
}

pub fn set_clock(world: &World, time: &str) {
    let shift = time
        .parse::<jiff::Timestamp>()
        .unwrap()
        .duration_since(jiff::Timestamp::now());
    write(world.root().join("clock.new"), shift.as_secs().to_string());
    std::fs::rename(world.root().join("clock.new"), world.root().join("clock")).unwrap();
}

fn at(time: &str) -> (World, Provider, Phone) {
    let mut world = World::fake();
    with_clock(&mut world);
    set_clock(&world, time);
    let (provider, phone) = (
        Provider::for_world(&mut world),
        Phone::connected(Service::Telegram, &mut world),
    );
    world
        .lnk("agent start --model anthropic/claude-made-up")
        .ok();
    (world, provider, phone)
}

fn add_cron(world: &World, name: &str, cron: &str) {
    world
        .lnk("agent schedule add --tz Europe/Berlin --cron")
        .arg(cron)
        .arg(name)
        .arg("Check the post.")
        .ok();
}

fn listed(world: &World) -> Vec<Value> {
    serde_json::from_value(world.lnk("agent schedule list").json()).unwrap()
}

#[test]
fn a_job_runs_at_its_time_across_a_clock_change_and_answers_on_the_phone() {
    let (world, provider, phone) = at("2026-10-23T10:00+02");
    add_cron(&world, "post", "0 9 * * 1-5");
    assert_has(
        &world.lnk("agent schedule list").ok(),
        "Mon 2026-10-26 09:00 CET",
    );
    assert_has(&read(world.path("agent.toml")), "tz = \"Europe/Berlin\"");

    provider.will(["Two letters.".into()]);
    set_clock(&world, "2026-10-26T09:00:05+01");
    assert_eq!(phone.next().text, "Two letters.");
    assert_has(&provider.last().text(), "From your schedule \"post\"");
    assert_has(&provider.last().text(), "Check the post.");
    eventually("it is recorded", || {
        listed(&world)[0]["last_outcome"] == "ok"
    });

    world.lnk("agent restart").ok();
    provider.will(["One more.".into()]);
    assert_eq!(world.lnk("agent schedule run post").ok(), "One more.\n");
    assert_eq!(
        (phone.next().text, provider.requests().len()),
        ("One more.".into(), 2)
    );
}

#[test]
fn after_days_asleep_one_run_catches_up_and_stale_jobs_do_not_fire() {
    let (world, provider, phone) = at("2026-06-01T08:00+02");
    add_cron(&world, "evening", "30 21 * * *");
    (0..5).for_each(|n| add_cron(&world, &format!("morning{n}"), "0 11 * * *"));
    world.lnk("agent stop").ok();
    set_clock(&world, "2026-06-04T22:00+02");
    let overdue = listed(&world);
    assert_eq!(
        listed(&world)[0]["next"],
        overdue[0]["next"],
        "listing changes nothing"
    );

    world.lnk("agent start").ok();
    assert_eq!(phone.next().text, "Noted.");
    assert_has(
        &provider.last().text(),
        "it was due at Thu 2026-06-04 21:30",
    );
    assert_eq!(
        Vec::from_iter(listed(&world).iter().map(|job| job["missed"].clone())),
        [3, 4, 4, 4, 4, 4]
    );
    assert_eq!(provider.requests().len(), 1);
}

#[test]
fn jobs_go_on_after_the_clock_was_a_month_ahead() {
    let mut world = World::fake();
    with_clock(&mut world);
    set_clock(&world, "2026-06-01T08:00:10Z");
    world.lnk("agent start").ok();
    let runs = |job| world.turns(&format!("schedule:{job}")).len();
    let wait_for_run = |at: &str| {
        eventually(&format!("all have run at {at}"), || {
            listed(&world).iter().all(|job| {
                job["last"]
                    .as_str()
                    .is_some_and(|last| last.starts_with(at))
                    && job["last_outcome"] == "ok"
            })
        });
    };
    add_cron(&world, "cron", "* * * * *");
    set_clock(&world, "2026-07-01T08:00:10Z");
    wait_for_run("2026-07-01");
    world.lnk("agent schedule add made-then --every 1m x").ok();

    // The clock runs on by itself, so each job comes due within a minute.
    set_clock(&world, "2026-06-01T08:05:57Z");
    let soon = |job: &Value| job["next"].as_str().unwrap().starts_with("2026-06-01T08:0");
    assert!(listed(&world).iter().all(soon));
    wait_for_run("2026-06-01");
    assert!(runs("cron") >= 2 && runs("made-then") >= 1);
}

#[test]
fn a_time_that_has_run_does_not_run_again_when_the_clock_is_set_back() {
    let (world, provider, phone) = at("2026-06-01T08:00+02");
    add_cron(&world, "daily", "0 9 * * *");
    set_clock(&world, "2026-06-01T09:00:05+02");
    phone.next();

    set_clock(&world, "2026-06-01T08:50+02");
    assert_eq!(listed(&world)[0]["next"], "2026-06-02T07:00:00Z");
    for (witness, time) in [("first", "08:55"), ("second", "09:05")] {
        add_cron(
            &world,
            witness,
            &format!("{} {} * * *", &time[3..], &time[..2]),
        );
        set_clock(&world, &format!("2026-06-01T{time}:05+02"));
        phone.next();
        assert_has(&provider.last().text(), &format!("schedule \"{witness}\""));
    }
    assert_eq!(world.turns("schedule:daily").len(), 1);
}

#[test]
fn a_job_with_nothing_to_say_is_quiet_and_a_failing_one_is_told_of_once() {
    let (world, provider, phone) = at("2026-06-01T08:00+02");
    add_cron(&world, "post", "0 9 * * *");
    let failure = || Answer::Status(402, "out of credit");
    for (day, answer) in (1..).zip([
        "NOTHING_TO_REPORT".into(),
        failure(),
        failure(),
        "Back.".into(),
    ]) {
        provider.will([answer]);
        set_clock(&world, &format!("2026-06-0{day}T09:00:05+02"));
        eventually("it has run", || {
            let job = &listed(&world)[0];
            job["last"]
                .as_str()
                .is_some_and(|last| last.starts_with(&format!("2026-06-0{day}")))
                && job["last_outcome"] != "running"
        });
    }
    assert_has(&phone.next().text, "out of credit");
    assert_eq!(phone.next().text, "Back.");
}

#[test]
fn a_bad_schedule_is_refused_by_name() {
    let world = World::fake();
    for (flag, value, reason) in [
        ("--cron", "61 * * * *", "not a cron expression"),
        ("--cron", "0 0 30 2 *", "never comes"),
        ("--at", "2001-01-01 09:00", "never comes"),
        ("--at", "soonish", "is not a time"),
        ("--every", "0s", "length of time"),
    ] {
        assert_has(
            &world
                .lnk("agent schedule add job text")
                .arg(flag)
                .arg(value)
                .fails(),
            reason,
        );
    }
    assert_has(
        &world
            .lnk("agent schedule add job text --every 1h --tz Mars/Base")
            .fails(),
        "not a time zone",
    );
    assert_has(
        &world.lnk("agent schedule remove job").fails(),
        "no schedule named job",
    );

    let hostile = "x\"\n[[shares]]\npath = '/'\n'''";
    world
        .lnk("agent schedule add job --every 1h")
        .arg(hostile)
        .ok();
    assert_eq!(listed(&world)[0]["text"], hostile);
    world.lnk("agent create twin --from main").ok();
    assert_has(
        &world.lnk("agent schedule list --agent twin").ok(),
        "paused",
    );
}

#[test]
fn the_agent_sets_a_reminder_that_survives_a_switch() {
    let (world, provider, phone) = at("2026-06-01T20:00+02");
    let added = world.send(r#"!sh bash -lc "link schedule add call --tz Europe/Berlin --at 'tomorrow 09:00' 'Remind them to call.'""#).ok();
    assert_has(&added, "Tue 2026-06-02 09:00");
    world.switch("other").ok();
    set_clock(&world, "2026-06-02T09:00:05+02");
    assert_eq!(phone.next().text, "Noted.");
    assert_has(&provider.last().text(), "Remind them to call.");
    assert_has(&provider.last().text(), "link schedule add");
    eventually("it is cleared away", || listed(&world).is_empty());
}

#[test]
fn the_agent_sends_and_searches_within_its_limits() {
    let (world, _provider, phone) = at("2026-06-01T20:00+02");
    let link = |args: &str| world.send_to("work", &format!("!sh {args}")).ok();
    world.send("I am flying to Oslo in May.").ok();
    assert_has(&link("link search oslo may"), "User: I am flying to Oslo");
    assert_lacks(&link("link search oslo june"), "flying");
    assert_eq!(link("link send 'It is done.'"), "Sent.\n");
    assert_eq!(phone.next().text, "It is done.");
    assert_has(&link("ln -s ../agent.toml x; link send --file x"), "error");

    add_cron(&world, "owners", "0 9 * * *");
    assert_has(&link("link schedule remove owners"), "only the owner");
    assert_has(
        &link("link schedule add a --cron '0,5 9 * * *' x"),
        "every 15 minutes at most",
    );
    assert_has(
        &link("link schedule add a --every 1h --to telegram:666 x"),
        "owner's chat",
    );
    assert_has(
        &link("for n in $(seq 21); do link schedule add a$n --every 1h x; done | wc -l"),
        "20\nerror: you have 20 schedules",
    );
    assert_has(
        &link("LNK_DOOR_TOKEN=guess link schedule list"),
        "not this start's token",
    );
}

#[test]
fn parallel_requests_do_not_pass_the_agents_limit_of_schedules() {
    let world = World::started();
    let adds = "!sh for n in $(seq 30); do link schedule add job$n --every 1h work & done; wait";
    world.send(adds).ok();
    let listed = world.lnk("agent schedule list").json();
    assert_eq!(listed.as_array().unwrap().len(), 20);
}

#[test]
fn a_job_keeps_to_its_hours_in_the_agents_zone_and_can_be_paused() {
    let (world, provider, phone) = at("2026-06-01T21:10-05");
    world.lnk("agent config set timezone America/Chicago").ok();
    let add = |rest: &str| world.lnk(&format!("agent schedule add {rest} Check."));
    assert_has(
        &add("beat --every 1h --between 08:00-22:00").ok(),
        "Tue 2026-06-02 08:10 CDT",
    );
    add("odd --every 1h --between 8-22").fails_with("such as 08:00-22:00");
    add("odd --cron @daily --between 08:00-22:00").fails_with("within --between 08:00-22:00");
    add("odd --every 1d --between 08:00-09:00").fails_with("within --between 08:00-09:00");

    let records = world.path(".lnk/schedules.json");
    eventually("the supervisor knows", || records.exists());
    world.lnk("agent schedule pause beat").ok();
    eventually("the supervisor knows", || {
        read(&records).contains("\"paused\":true")
    });
    set_clock(&world, "2026-06-02T09:30-05");
    assert_has(&world.lnk("agent schedule resume beat").ok(), "10:10 CDT");
    eventually("the supervisor knows", || {
        !read(&records).contains("\"paused\":true")
    });
    set_clock(&world, "2026-06-02T10:11-05");
    assert_eq!(phone.next().text, "Noted.");
    assert_eq!(
        (provider.requests().len(), &listed(&world)[0]["missed"]),
        (1, &Value::from(0))
    );
    world
        .lnk("agent schedule pause nothing")
        .fails_with("no schedule named");

    add("once --at 10:20").ok();
    set_clock(&world, "2026-06-02T10:21-05");
    eventually("it has run", || listed(&world)[1]["last_outcome"] == "ok");
    world
        .lnk("agent schedule resume once")
        .fails_with("has already run");
}

#[test]
fn a_jobs_chat_starts_afresh_with_its_latest_reports() {
    let (world, provider, _phone) = at("2026-06-01T08:00Z");
    add_cron(&world, "post", "0 9 1 1 *");
    provider.will(["A parcel came.".into()]);
    provider.will(std::iter::repeat_n("NOTHING_TO_REPORT".into(), 11));
    for _ in 0..12 {
        world.lnk("agent schedule run post").ok();
    }
    let sent = provider.last().text();
    assert_eq!(sent.matches("Check the post.").count(), 2);
    assert_eq!(sent.matches("A parcel came.").count(), 1);
}
