mod fixtures;
mod store;
mod tool;
