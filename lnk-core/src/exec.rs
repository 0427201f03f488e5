//! Running a command in an agent's sandbox.
