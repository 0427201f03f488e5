//! The agent's browser. The scripts in `driver/` parse and drive every page, inside its sandbox.

mod chromium;
mod driver;
mod error;
mod outcome;
mod shared;
mod sign_in;
mod step;
mod transfers;

pub use self::driver::BrowserSandbox;
pub use self::error::BrowserError;
pub use self::shared::Browser;
pub use self::sign_in::SignIn;
pub use self::step::{Action, Step};
