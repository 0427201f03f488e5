//! Link's core: the commands, the agent's folder, and the supervisor that stands between a
//! harness and the world. It knows no harness; `ARCHITECTURE.md` has the map.

mod agent;
mod chats;
mod check;
mod cli;
mod confine;
mod context;
mod contract;
mod doctor;
mod editor;
mod egress;
#[cfg(test)]
mod fuzz;
mod http;
pub mod install;
mod journal;
mod keys;
mod layout;
mod local;
mod memory;
mod model;
mod model_info;
mod plugin;
mod portable;
mod relay;
mod report;
mod schedule;
mod secrets;
mod selection;
mod service;
mod share;
mod spend;
mod stray;
mod supervisor;
mod switch;
mod sync;
mod text;
mod tools;
mod update;

pub use cli::main;
