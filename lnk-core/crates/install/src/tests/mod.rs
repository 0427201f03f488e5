pub(crate) mod fixtures;
mod store;
mod tool;
