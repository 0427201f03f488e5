//! Talking to an agent, and reading its chats.
