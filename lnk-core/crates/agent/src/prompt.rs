//! A model request, as far as it shows what reached the model.

use serde::{Deserialize, Serialize};

/// What a model is told before the conversation.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Prompt {
    pub system: String,
    pub tools: Vec<String>,
    /// The size of the whole request.
    pub bytes: usize,
}
