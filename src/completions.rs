//! `lnk completions` and `lnk man`, both made from the command line's grammar.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use lnk_agent::Report;
use serde_json::json;

use super::args::Args;
use super::{Invocation, Outcome};

pub fn print(call: &Invocation, shell: Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "lnk", &mut script);
    let script = String::from_utf8_lossy(&script);
    call.console.result(&json!({"script": script}), &script)
}

pub fn write_man_pages(call: &Invocation, folder: &Path) -> Outcome {
    fs_err::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Args::command(), folder))
        .map_err(Report::plain)?;
    let page = folder.join("lnk.1");
    call.console.result(
        &json!({"page": page.to_string_lossy()}),
        format!("Wrote {}, and a page for each command", page.display()),
    )
}
