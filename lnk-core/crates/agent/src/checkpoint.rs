//! Steps at which a test can have the process killed.

/// A named step, at which a test can have the process killed.
pub fn checkpoint(name: &str) {
    if cfg!(debug_assertions) && std::env::var_os("LNK_TEST_KILL_AT").is_some_and(|at| at == name) {
        nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL).ok();
    }
}
