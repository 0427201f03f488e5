//! A chat that lives long, on each real harness.
