//! What the basic tier lacks, and who is told.

use crate::limits::{tiers, world_in};
use crate::support::{Tier, assert_has, write};

#[test]
#[ignore = "needs Python and user namespaces; .ci/run runs it"]
fn what_does_not_work_in_a_tier_is_in_the_agents_prompt() {
    for tier in tiers() {
        let world = world_in(tier);
        world.lnk("agent start").ok();
        let prompt = world.lnk("agent context --full").ok();
        for (code, advice) in [
            (
                "socket.create_server(('127.0.0.1', 8123))",
                "only on port 0",
            ),
            ("tempfile.TemporaryFile(dir='/tmp')", "use `$TMPDIR`"),
            ("os.openpty()", "no pseudo-terminals"),
            (
                "multiprocessing.Pool(1).close()",
                "Python's multiprocessing",
            ),
        ] {
            let script = format!("import multiprocessing, os, socket, tempfile; {code}");
            let works = super::python(&world, &script).succeeds();
            assert_eq!(
                (works, prompt.contains(advice)),
                (tier == Tier::Native, !works),
                "{code}"
            );
        }
        let instead =
            "import socket, tempfile; socket.create_server(('127.0.0.1', 0)); tempfile.mkstemp()";
        super::python(&world, instead).ok();
    }
}

#[test]
fn doctor_names_the_command_for_the_full_tier_only_where_apparmor_is_in_the_way() {
    let world = world_in(Tier::Ubuntu);
    let setting = world.system("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    write(&setting, "0\n");
    assert!(world.lnk("doctor").json()["to_get_full"].is_null());
    write(&setting, "1\n");
    let report = world.lnk("doctor").ok();
    let lnk = world.bin().join("lnk");
    assert_has(&report, &format!("profile lnk \"{}\"", lnk.display()));
    assert_has(&report, "sudo apparmor_parser --replace");
}
