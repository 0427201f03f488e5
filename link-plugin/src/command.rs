//! The command line that every plugin has.

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use semver::Version;

use crate::Harness;
use crate::manifest::{Manifest, PROTOCOL};
use crate::serve::serve;
use crate::setup::Place;

/// A harness plugin for Link. `lnk` runs it, inside the sandbox.
#[derive(Parser)]
enum Command {
    /// Print the harnesses that this plugin offers, as JSON
    Manifest,
    /// Print the harness that a file describes, as JSON
    Describe { file: PathBuf },
    /// Finish an install that needs the harness's own code to run
    Finish { release: PathBuf },
    /// Be the harness's ACP agent on stdin and stdout
    Serve { harness: String },
}

/// A plugin's whole `main`. `version` is the plugin's own, as semver.
pub fn run<H: Harness>(version: &str) -> ExitCode {
    match execute::<H>(Command::parse(), version) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", crate::describe(&*error));
            ExitCode::FAILURE
        }
    }
}

fn execute<H: Harness>(command: Command, version: &str) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Manifest => {
            let manifest = Manifest {
                protocol: PROTOCOL,
                version: Version::parse(version)?,
                harnesses: H::manifests()?,
                describes: H::DESCRIBES.iter().copied().map(String::from).collect(),
            };
            serde_json::to_writer(io::BufWriter::new(io::stdout().lock()), &manifest)?;
        }
        Command::Describe { file } => serde_json::to_writer(io::stdout(), &H::describe(&file)?)?,
        Command::Finish { release } => block_on(H::finish_install(&release))??,
        Command::Serve { harness } => block_on(serve(H::new(Place::from_env(harness)?)?))??,
    }
    Ok(())
}

fn block_on<T>(future: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let output = runtime.block_on(future);
    // A read of stdin cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    Ok(output)
}
