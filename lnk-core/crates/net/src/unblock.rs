//! Keeping disk work off the thread that serves the network.

/// Runs `work` on another thread. Once begun, it runs to its end even if the caller is dropped.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The process is exiting.
        Err(_) => std::future::pending().await,
    }
}
