//! Reading and changing an agent's settings.
