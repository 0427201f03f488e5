//! Hosts of the test's own: two that are joined by a virtual cable and to nothing else, and one
//! with a mount that never answers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::support::{Invocation, Machine, Tier, World};

const SCRIPT: &str = include_str!("hosts.py");
const HOLD: [&str; 3] = ["sh", "-c", "echo; exec cat"];

/// A process that speaks in lines, and ends when its input does.
struct Peer(Child, BufReader<ChildStdout>);

impl Peer {
    fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    /// Returns once the namespaces that `command` makes exist.
    fn holding(command: &mut Command) -> Self {
        let mut holder = Self::start(command.args(HOLD));
        holder.line();
        holder
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        let length = self.1.read_line(&mut line).unwrap();
        assert!(
            length > 0,
            "it ended early; this test needs user namespaces"
        );
        line.trim_end().into()
    }

    /// Completes an `nsenter`, so that what follows runs on this host.
    fn enter(&self, mut nsenter: Command) -> Command {
        nsenter.args(["-U", "-n", "--preserve-credentials", "-t"]);
        nsenter.arg(self.0.id().to_string());
        nsenter
    }

    fn command(&self) -> Command {
        self.enter(Command::new("nsenter"))
    }

    fn configure(&self, ip_commands: &str) {
        let mut ip = self.command();
        ip.args(["ip", "-batch", "-"]);
        ip.env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin");
        Invocation::new(ip).stdin(ip_commands).ok();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // This closes its input first.
        self.0.wait().ok();
    }
}

/// Whether the far host reaches what `near` runs, and whether that reaches the far host.
fn meet(near: &mut Command, far: &Peer, patience: &str) -> [String; 2] {
    let mut near = Peer::start(near.args(["python3", "-c", SCRIPT, "near", patience]));
    let ports = near.line();
    let mut far = Peer::start(
        far.command()
            .args(["python3", "-c", SCRIPT, "far", patience])
            .args(ports.split(' ')),
    );
    let inward = far.line();
    writeln!(near.0.stdin.as_mut().unwrap()).unwrap();
    [inward, near.line()]
}

#[test]
#[ignore = "needs Python, ip and user namespaces; .ci/run runs it"]
fn it_neither_reaches_nor_is_reached_by_another_host() {
    let near = Peer::holding(Command::new("unshare").arg("-Urn"));
    let far = Peer::holding(near.command().args(["unshare", "-n"]));
    near.configure(&format!(
        "link add near type veth peer name far netns {}
        address add 192.0.2.1/24 dev near
        link set near up
        link set lo up\n",
        far.0.id()
    ));
    far.configure("address add 192.0.2.2/24 dev far\nlink set far up\n");

    let mut control = near.command();
    control.env("HTTP_PROXY", ":4000");
    assert_eq!(meet(&mut control, &far, "60"), ["True", "True"]);

    // Only the user who made the hosts can enter them.
    for machine in Machine::all().into_iter().filter(|it| !it.as_nobody) {
        let world = World::fake_on(machine);
        let mut confined = near.enter(world.command("nsenter"));
        confined.arg(world.bin().join("lnk"));
        confined.args(["agent", "exec", "--"]);
        assert_eq!(meet(&mut confined, &far, "0.5"), ["False", "False"]);
    }
}

#[test]
#[ignore = "needs Python, FUSE and user namespaces; .ci/run runs it"]
fn a_mount_that_never_answers_holds_up_neither_sockets_nor_the_end() {
    let world = World::fake_on(Machine {
        tier: Tier::Ubuntu,
        as_nobody: false,
    });
    let folder = world.home().join("stalled");
    std::fs::create_dir(&folder).unwrap();
    let script = ["python3", "-c", include_str!("stalled.py")];
    let mut unshare = Command::new("unshare");
    let mut host = Peer::start(unshare.arg("-Urnm").args(script).arg("mount").arg(&folder));
    host.line();

    let mut confined = host.enter(world.command("nsenter"));
    confined.arg("-m").arg(world.bin().join("lnk"));
    confined
        .args(["agent", "exec", "--"])
        .args(script)
        .arg("chmod")
        .arg(&folder);
    assert_eq!(Invocation::new(confined).ok(), "made a socket\n");
}
