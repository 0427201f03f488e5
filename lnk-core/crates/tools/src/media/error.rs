//! Why a file could not be decoded.

use std::io;

use lnk_harness::sandbox::SandboxError;
use lnk_install::InstallError;

/// Each message goes on from "Link could not read FILE: ".
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum MediaError {
    #[error("{0}")]
    #[diagnostic(code(invalid))]
    Unreadable(String),
    #[error("it is larger than {} MB", super::MAX_BYTES >> 20)]
    #[diagnostic(code(limit_reached))]
    TooLarge,
    #[error("decoding it took more than {0} seconds")]
    #[diagnostic(code(timed_out))]
    TooSlow(u64),
    #[error("it stopped the decoder, so it is damaged or needs too much memory")]
    #[diagnostic(code(failed))]
    Crashed,
    #[error("the program that reads it could not be installed")]
    #[diagnostic(forward(0))]
    Install(#[from] InstallError),
    #[error("the model {0} is not among Link's pins, or HF_ENDPOINT is not an address")]
    #[diagnostic(code(invalid))]
    NoModel(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Sandbox(SandboxError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}
