//! The wall clock.

use jiff::Timestamp;

/// The time. A debug build's clock can be moved by the seconds in a file, for tests.
pub fn now() -> Timestamp {
    let file = std::env::var_os("LNK_TEST_CLOCK").filter(|_| cfg!(debug_assertions));
    let shift = file.and_then(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    Timestamp::now() + jiff::SignedDuration::from_secs(shift.unwrap_or(0))
}
