//! Drives the built executables as a user would. Most tests run the fake harness in `fake/`;
//! the journeys run the real ones.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod acp;
mod agents;
mod background;
mod bench;
mod browser;
mod chat;
mod contract;
mod damage;
mod editor;
mod hermes;
mod install;
mod journeys;
mod limits;
mod local;
mod long_life;
mod media;
mod memory;
mod models;
mod openclaw;
mod phone;
mod plugins;
mod portable;
mod programs;
mod relay;
mod released;
mod rules;
mod sandbox;
mod schedules;
mod secrets;
mod service;
mod settings;
mod skills;
mod sleep;
mod soak;
mod spending;
mod strays;
mod supervisor;
mod support;
mod switch;
mod tools;
mod translation;
mod updates;
mod web;
