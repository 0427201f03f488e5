//! Why the browser could not do what was asked.

use std::io;

use lnk_agent::secrets::SecretError;
use lnk_harness::sandbox::SandboxError;
use lnk_install::InstallError;

use crate::web::AddressError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum BrowserError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Address(#[from] AddressError),
    #[error("the agent's `network` setting is \"none\", so the browser can reach no site")]
    #[diagnostic(
        code(denied),
        help("the owner can change that with `lnk agent config set network public`")
    )]
    NoNetwork,
    #[error("no page is open; the browser closes when it is idle, and keeps its logins")]
    #[diagnostic(code(not_found), help("begin with `link browser open URL`"))]
    NoPage,
    #[error("this machine has no Chrome or Chromium that can run in the sandbox")]
    #[diagnostic(code(not_found), help("the owner can install one with `{command}`"))]
    NoChromium { command: String },
    #[error("no Chrome or Chromium of this machine starts in the sandbox: {cause}")]
    #[diagnostic(
        code(failed),
        help("the owner can install the headless shell, which needs the least, with `{command}`")
    )]
    Start { cause: String, command: String },
    #[error("the browser's driver ended as it started")]
    #[diagnostic(code(failed), help("`lnk agent logs` may say why"))]
    DriverFailed,
    #[error("the browser is in use for a sign-in by the owner")]
    #[diagnostic(code(unavailable), help("try again once that has ended"))]
    InUse,
    #[error("Link's proxy refused the site, or could not reach it")]
    #[diagnostic(
        code(failed),
        help(
            "check the address; if the owner was asked about its host, try again after their answer"
        )
    )]
    Unreachable,
    #[error("{0}")]
    #[diagnostic(code(failed))]
    Step(String),
    #[error("the browser stopped in the middle of the step, and its tabs are gone")]
    #[diagnostic(
        code(unavailable),
        help("`link browser open URL` starts it again; the step may have reached the site")
    )]
    Stopped,
    #[error("cannot upload {0}")]
    #[diagnostic(code(invalid), help("an upload is a regular file in the agent's Home"))]
    Upload(String, #[source] io::Error),
    #[error("cannot listen on port {0}")]
    #[diagnostic(code(conflict), help("choose another with --port"))]
    Port(u16, #[source] io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Secrets(#[from] SecretError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}
