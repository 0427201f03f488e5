//! Where `signal-cli` writes. It acknowledges a message as soon as it has printed it, so it prints
//! to a file: what a pipe holds would be lost with a killed supervisor.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How long an earlier `signal-cli` has to notice that its input has ended.
const EXIT_TIME: Duration = Duration::from_secs(20);

pub struct Spool {
    reader: BufReader<File>,
    /// The line that is being read, and where it begins.
    line: Vec<u8>,
    start: u64,
    path: PathBuf,
}

impl Spool {
    /// Also returns the end to write to, once no earlier writer is left. That holds a lock, for as
    /// long as the process that is given it lives.
    pub async fn open(path: &Path) -> io::Result<(Self, File)> {
        let writer = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        let deadline = Instant::now() + EXIT_TIME;
        loop {
            match writer.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    sleep(Duration::from_millis(50)).await
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(io::Error::other("an earlier signal-cli is still running"));
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok((Self::read(path.into())?, writer))
    }

    fn read(path: PathBuf) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(&path)?;
        Ok(Self {
            reader: BufReader::new(file),
            line: Vec::new(),
            start: 0,
            path,
        })
    }

    /// The first whole line that has not been wiped.
    pub fn peek(&mut self) -> io::Result<Option<&[u8]>> {
        if !self.line.ends_with(b"\n") {
            self.reader.read_until(b'\n', &mut self.line)?;
        }
        Ok(self.line.ends_with(b"\n").then_some(&self.line))
    }

    /// Blanks that line, which may be anybody's message, now that it has been dealt with.
    pub fn wipe(&mut self) -> io::Result<()> {
        let length = std::mem::take(&mut self.line).len();
        self.reader
            .get_ref()
            .write_all_at(&vec![b' '; length.saturating_sub(1)], self.start)?;
        self.start += length as u64;
        Ok(())
    }

    pub fn bytes_wiped(&self) -> u64 {
        self.start
    }

    /// Only while nothing writes.
    pub fn emptied(self) -> io::Result<Self> {
        self.reader.get_ref().set_len(0)?;
        Self::read(self.path)
    }
}
