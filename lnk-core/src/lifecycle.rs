//! Starting, stopping and switching an agent, and its status.
