//! Sharing between tasks.

use std::sync::{Mutex, MutexGuard, PoisonError};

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
