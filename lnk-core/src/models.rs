//! Choosing an agent's model, and finding local ones.
