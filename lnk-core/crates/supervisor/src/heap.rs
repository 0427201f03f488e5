//! Giving freed memory back to the system.

/// glibc keeps what each thread has freed, so one long chat or large scan would stay in memory for
/// good. Other C libraries give it back by themselves.
#[cfg_attr(target_env = "gnu", expect(unsafe_code))]
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and is safe to call from any thread.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
