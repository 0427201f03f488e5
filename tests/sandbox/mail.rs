//! Mail from a real Dovecot, as `docs/mail.md` sets it up.

use std::fs::Permissions;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::direct::{allow_local, free_port};
use crate::support::{World, assert_has, assert_lacks, eventually, files_holding, write};

const PASSWORD: &str = "made-up-mail-password";
const CLIENT: &str = include_str!("mail.py");

struct Dovecot {
    server: Child,
    port: u16,
    _folder: tempfile::TempDir,
}

impl Dovecot {
    /// With one message for the user `owner`.
    fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let (at, settings) = (folder.path().display(), folder.path().join("dovecot.conf"));
        let text = format!(
            "base_dir = {at}/run\nstate_dir = {at}/run\nlog_path = /dev/stderr\n\
             protocols = imap\nlisten = 127.0.0.1\nssl = no\nmail_location = maildir:{at}/mail\n\
             service imap-login {{\ninet_listener imap {{\nport = {port}\n}}\n}}\n\
             passdb {{\ndriver = static\nargs = password={PASSWORD}\n}}\n\
             userdb {{\ndriver = static\nargs = uid=65534 gid=65534 home={at}/mail\n}}\n"
        );
        write(&settings, text);
        let message = "From: harbour@example.test\nSubject: The ferry is late\n\nBy an hour.\n";
        write(folder.path().join("mail/new/1"), message);
        for name in ["", "mail", "mail/new"] {
            std::fs::set_permissions(folder.path().join(name), Permissions::from_mode(0o777))
                .unwrap();
        }
        let mut dovecot = Command::new("/usr/sbin/dovecot");
        let dovecot = Self {
            server: dovecot
                .env_clear()
                .arg("-F")
                .arg("-c")
                .arg(settings)
                .spawn()
                .unwrap(),
            port,
            _folder: folder,
        };
        eventually("Dovecot listens", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        dovecot
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        kill(
            Pid::from_raw(self.server.id().cast_signed()),
            Signal::SIGTERM,
        )
        .ok();
        self.server.wait().ok();
    }
}

#[test]
#[ignore = "needs Dovecot, Python, root and user namespaces; .ci/run runs it"]
fn imaplib_reads_mail_and_as_a_tool_keeps_its_password_from_the_harness() {
    let (world, dovecot) = (World::fake(), Dovecot::start());
    let port = dovecot.port.to_string();
    let client = world.home().join("mail/client.py");
    write(&client, CLIENT);
    let read_mail = || {
        let exec = world
            .lnk("agent exec -- env")
            .arg(format!("MAIL_PASSWORD={PASSWORD}"));
        exec.arg("python3").arg("-c").arg(CLIENT).arg(&port)
    };
    read_mail().fails_with("Connection reset");
    allow_local(&world, dovecot.port);
    assert_has(&read_mail().ok(), "Subject: The ferry is late");

    let add = world.lnk("agent tool add mail --env MAIL_PASSWORD -- python3");
    add.arg(&client)
        .arg(&port)
        .arg("serve")
        .env("MAIL_PASSWORD", PASSWORD)
        .ok();
    world.lnk("agent start").ok();
    let call =
        r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "inbox"}}"#;
    let reply = crate::tools::post_with(
        &world,
        "cli:main",
        "mail",
        "accept: application/json",
        &call.parse().unwrap(),
    );
    assert_has(&reply, "Subject: The ferry is late");
    assert_lacks(&world.send("!sh env; cat /proc/*/environ").ok(), PASSWORD);
    assert!(files_holding(&world.path(""), PASSWORD).is_empty());
}
