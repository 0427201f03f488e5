//! The command line that every plugin has.

use std::error::Error;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, ExitCode};

use clap::Parser;
use semver::Version;

use crate::Harness;
use crate::manifest::{Manifest, PROTOCOL};
use crate::serve::serve;
use crate::setup::Place;

// As a shell has them.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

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
    /// Become a program, in the environment of the agent's shell
    Exec {
        harness: String,
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<OsString>,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run {}", program.display())]
struct ExecError {
    program: OsString,
    source: io::Error,
}

/// A plugin's whole `main`. `version` is the plugin's own, as semver.
pub fn run<H: Harness>(version: &str) -> ExitCode {
    match execute::<H>(Command::parse(), version) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", crate::describe(&*error));
            match error.downcast_ref::<ExecError>() {
                Some(error) if error.source.kind() == io::ErrorKind::NotFound => NOT_FOUND.into(),
                Some(_) => NOT_EXECUTABLE.into(),
                None => ExitCode::FAILURE,
            }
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
                executes: true,
            };
            serde_json::to_writer(io::BufWriter::new(io::stdout().lock()), &manifest)?;
        }
        Command::Describe { file } => serde_json::to_writer(io::stdout(), &H::describe(&file)?)?,
        Command::Finish { release } => block_on(H::finish_install(&release))??,
        Command::Serve { harness } => block_on(serve(H::new(Place::from_env(harness)?)?))??,
        Command::Exec { harness, words } => {
            let environment = H::environment(&Place::from_env(harness)?)?;
            let mut words = words.into_iter();
            let program = words.next().unwrap_or_default();
            let source = process::Command::new(&program)
                .args(words)
                .envs(environment)
                .exec();
            return Err(ExecError { program, source }.into());
        }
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
