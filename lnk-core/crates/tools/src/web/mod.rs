//! Reading a page, and searching the web.

mod address;
mod html;
mod read;
pub mod search;
pub(crate) mod text;

pub use self::address::{AddressError, address};
pub use self::read::{ReadError, read};
