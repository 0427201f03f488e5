//! Link's operations, for any front end to call.
//!
//! It must not know the terminal or any other front end, nor any particular harness.

pub mod activity;
pub mod agents;
pub mod browser;
pub mod chat;
pub mod check;
pub mod connections;
mod context;
pub mod doctor;
pub mod editor;
mod error;
pub mod exec;
pub mod files;
pub mod lifecycle;
pub mod memory;
pub mod models;
pub mod persona;
pub mod plugins;
pub mod ports;
pub mod programs;
pub mod prompt;
pub mod providers;
pub mod releases;
pub mod schedules;
pub mod secrets;
mod service;
pub mod settings;
pub mod shares;
pub mod skills;
pub mod strays;
pub mod text;
pub mod tool_login;
pub mod tools;
pub mod usage;

pub use self::context::Context;
pub use self::error::Cause;

/// The result of removing a plugin or a schedule.
#[derive(Debug, serde::Serialize)]
pub struct Removed {
    pub removed: lnk_agent::Name,
}

/// Shows each step of a wait, until it is dropped.
fn steps(ui: &dyn lnk_agent::ui::Ui) -> impl FnMut(&str) + use<> {
    let progress = ui.progress();
    move |step| progress.step(step)
}
