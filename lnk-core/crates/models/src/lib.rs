//! Model calls: choosing a model, the relay that holds the key, and what each call costs.
//!
//! It must not know the chat services, or how a harness is started.

pub mod catalog;
mod codec;
pub mod hosted;
pub mod local;
pub mod model_info;
pub mod own_calls;
pub mod relay;
pub mod selection;
pub mod spend;
