//! Reading the supervisor's log, across rotations.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lnk_supervisor::log;
use serde::Serialize;

use crate::{Cause, Context};

const POLL: Duration = Duration::from_millis(200);

#[derive(Serialize)]
pub struct LogLine {
    pub line: String,
}

pub struct Log {
    path: PathBuf,
    /// The file that is being read, and its inode.
    file: Option<(BufReader<File>, u64)>,
    /// The inode at `path`. It is looked up before `file` is read to its end, so that what was
    /// written just before a rotation is still read.
    newest: Option<u64>,
    partial: Vec<u8>,
    follow: bool,
}

impl Log {
    /// With `follow`, the log has no end: [`Self::next_line`] waits for it to grow.
    pub fn open(context: Context<'_>, follow: bool) -> Result<Self, Cause> {
        let agent = context.agent()?;
        let path = log::path(&agent);
        Ok(Self {
            file: open(&log::older_path(&agent))?,
            newest: inode(&path),
            partial: Vec::new(),
            path,
            follow,
        })
    }

    pub async fn next_line(&mut self) -> Result<Option<LogLine>, Cause> {
        loop {
            if let Some((reader, _)) = &mut self.file
                && reader.read_until(b'\n', &mut self.partial)? > 0
                && self.partial.ends_with(b"\n")
            {
                let line = String::from_utf8_lossy(&self.partial).trim_end().into();
                self.partial.clear();
                return Ok(Some(LogLine { line }));
            }
            if self.newest.is_some() && self.newest != self.file.as_ref().map(|(_, inode)| *inode) {
                self.file = open(&self.path)?;
            } else if self.follow {
                tokio::time::sleep(POLL).await;
            } else {
                return Ok(None);
            }
            self.newest = inode(&self.path);
        }
    }
}

fn inode(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.ino())
}

fn open(path: &Path) -> io::Result<Option<(BufReader<File>, u64)>> {
    match File::open(path).and_then(|file| Ok((file.metadata()?.ino(), file))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(|(inode, file)| Some((BufReader::new(file), inode))),
    }
}
