//! Link's operations, for any front end to call.
//!
//! It must not know the terminal or any other front end, nor any particular harness.

pub mod chat;
pub mod check;
mod context;
pub mod doctor;
pub mod editor;
mod error;
pub mod exec;
pub mod lifecycle;
pub mod models;
pub mod portable;
pub mod releases;
pub mod service;
pub mod settings;
pub mod stray;

pub use self::context::Context;
pub use self::error::Cause;

/// Shows each step of a wait, until it is dropped.
fn steps(ui: &dyn lnk_agent::ui::Ui) -> impl FnMut(&str) + use<> {
    let progress = ui.progress();
    move |step| progress.step(step)
}
