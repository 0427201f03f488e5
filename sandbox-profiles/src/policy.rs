//! What a caller lets a command reach.

use std::path::PathBuf;

use crate::{Limits, Proxy};

/// What a command may reach besides the system's own programs, libraries and settings.
///
/// Granted paths are absolute and exist. Their ancestors may be symbolic links, unless such a link
/// lies in a writable grant; their last component may not.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    /// Files or folders to read and execute. Only the full tier keeps one read-only when it lies
    /// inside a writable folder.
    pub read: Vec<PathBuf>,
    /// Folders to read, write and execute.
    pub write: Vec<PathBuf>,
    /// Folders that must stay unreadable, explicit grants aside. They need not exist.
    pub private: Vec<PathBuf>,
    /// A single name under `/tmp` that the command must be able to write. Without a private `/tmp`
    /// it is created on the host, for this user alone.
    pub tmp_folder: Option<String>,
    /// Loopback TCP ports that the command may bind and connect to. In the full tier it has a
    /// loopback of its own, and may use any.
    pub own_ports: Vec<u16>,
    /// Where the full tier takes the TCP connections of programs that know nothing of proxies.
    pub proxy: Option<Proxy>,
    /// Without them, the command may use all of the machine.
    pub limits: Option<Limits>,
}
