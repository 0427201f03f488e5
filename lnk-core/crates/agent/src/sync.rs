//! Sharing between tasks.

use std::any::Any;
use std::sync::{Mutex, MutexGuard, PoisonError};

type AnyValue = Box<dyn Any + Send>;

/// A mutex that outlives a panic in one task: one failed turn must not take the other chats along.
#[derive(Debug, Default)]
pub struct Shared<T>(Mutex<T>);

impl<T> Shared<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs `work` on another thread. Once begun, it runs to its end even if the caller is dropped.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // Without its types, so that Tokio's task is compiled once, and not for every caller.
    let done = unblock_any(Box::new(move || Box::new(work()))).await;
    *done.downcast().expect("`work` returns a `T`")
}

async fn unblock_any(work: Box<dyn FnOnce() -> AnyValue + Send>) -> AnyValue {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The process is exiting.
        Err(_) => std::future::pending().await,
    }
}
