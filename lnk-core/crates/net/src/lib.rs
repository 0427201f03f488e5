//! The network: Link's HTTP client, what its servers share, and the egress proxy.
//!
//! It must not know what a request means: no model, chat service or harness.

pub mod client;
pub mod egress;
pub mod http;
pub mod login;
pub mod roots;
pub mod sign_in;
