//! Installing, updating and rolling back a harness.
