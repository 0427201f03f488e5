//! `lnk agent logs`.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use lnk_agent::Report;
use lnk_supervisor::log;

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing as the log grows
    #[arg(long, short)]
    follow: bool,
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    let agent = call.agent()?;
    let path = log::path(&agent);
    let mut file = open(&log::older_path(&agent))?;
    let mut line = Vec::new();
    loop {
        // Asked first, so that what was written just before a rotation is still read.
        let newest = path.metadata().ok().map(|newest| newest.ino());
        while let Some((reader, _)) = &mut file
            && reader.read_until(b'\n', &mut line).map_err(Report::plain)? > 0
            && line.ends_with(b"\n")
        {
            let text = String::from_utf8_lossy(&line);
            let json = || format!("{}\n", serde_json::json!({"line": text.trim_end()}));
            call.console.print(&if call.console.json {
                json()
            } else {
                text.to_string()
            })?;
            line.clear();
        }
        if newest.is_some() && newest != file.as_ref().map(|(_, inode)| *inode) {
            file = open(&path)?;
        } else if args.follow {
            tokio::time::sleep(Duration::from_millis(200)).await;
        } else {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

fn open(path: &Path) -> Result<Option<(BufReader<File>, u64)>, Report> {
    match File::open(path).and_then(|file| Ok((file.metadata()?.ino(), file))) {
        Ok((inode, file)) => Ok(Some((BufReader::new(file), inode))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Report::plain(error)),
    }
}
