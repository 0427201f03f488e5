//! `lnk agent harness adopt`.

use std::path::PathBuf;

use lnk_agent::Name;
use lnk_core::strays::{self, AdoptOptions};

use super::{Invocation, Outcome};

pub async fn run(call: &Invocation, harness: Option<Name>, folder: Option<PathBuf>) -> Outcome {
    let adoption = strays::adopt(call.context(), AdoptOptions { harness, folder }).await?;
    let text = call.console.for_agent(&adoption.to_string());
    call.console.result(&adoption, text)
}
