//! A command at a terminal, with a person typing.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{LocalFlags, tcgetattr};

use super::invocation::Running;
use super::{Invocation, eventually};

pub struct Terminal {
    pub running: Running,
    master: Arc<PtyMaster>,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn run(invocation: Invocation) -> Self {
        let master =
            Arc::new(posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap());
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let side = || {
            File::options()
                .read(true)
                .write(true)
                .open(ptsname_r(&master).unwrap())
                .unwrap()
        };
        let mut invocation = invocation.env("TERM", "xterm");
        invocation
            .command
            .stdin(side())
            .stdout(side())
            .stderr(side());

        let screen = Arc::new(Mutex::new(Vec::new()));
        let (reader, shown) = (Arc::clone(&master), Arc::clone(&screen));
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = (&*reader).read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self {
            running: invocation.spawn(),
            master,
            screen,
        }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), || {
            self.screen().contains(text)
        });
    }

    pub fn type_line(&self, line: &str) {
        writeln!(&*self.master, "{line}").unwrap();
    }

    /// Types once the program reads keys itself, as a line editor or a hidden prompt does.
    pub fn enter(&self, keys: &str) {
        eventually("it takes keys", || {
            !tcgetattr(&*self.master)
                .unwrap()
                .local_flags
                .contains(LocalFlags::ECHO)
        });
        (&*self.master).write_all(keys.as_bytes()).unwrap();
    }
}
