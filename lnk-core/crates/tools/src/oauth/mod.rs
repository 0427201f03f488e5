//! Signing in to an MCP server with OAuth, as MCP's authorization specification describes it.
//! The tokens stay with the agent's keys, and Link adds them to each request.

mod client;
mod discover;
mod error;
mod sign_in;
mod tokens;

pub use self::discover::{Provider, discover};
pub use self::error::OAuthError;
pub use self::sign_in::{SignInOptions, sign_in};
pub use self::tokens::Tokens;
