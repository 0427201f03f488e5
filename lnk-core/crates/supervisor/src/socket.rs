//! The supervisor's socket, in a folder that only the user can enter.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use lnk_agent::Agent;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

const NAME: &str = "control.sock";

/// Only the holder of the agent's lock may call this, as it replaces the socket.
pub fn listen(agent: &Agent) -> io::Result<UnixListener> {
    let folder = agent.private();
    fs_err::set_permissions(&folder, PermissionsExt::from_mode(0o700))?;
    link_plugin::files::remove(&folder.join(NAME))?;
    UnixListener::bind(Route::to(&folder)?.socket())
}

pub async fn connect(agent: &Agent) -> io::Result<UnixStream> {
    let route = Route::to(&agent.private())?;
    UnixStream::connect(route.socket()).await
}

/// A way to the socket's folder, for as long as this is kept. A socket's path may be only about
/// 100 bytes long, but that is counted before links are followed.
enum Route {
    Direct(PathBuf),
    Descriptor(File),
    Link(TempDir),
}

impl Route {
    const LINK: &str = "agent";

    fn to(folder: &Path) -> io::Result<Self> {
        if SocketAddr::from_pathname(folder.join(NAME)).is_ok() {
            Ok(Self::Direct(folder.into()))
        } else if cfg!(target_os = "linux") {
            // Unlike a link, this works on a disk that is full or read-only.
            File::open(folder).map(Self::Descriptor)
        } else {
            Self::link(folder)
        }
    }

    fn link(folder: &Path) -> io::Result<Self> {
        // Not `TMPDIR`, which may be long itself.
        let short = tempfile::Builder::new()
            .prefix("lnk-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in("/tmp")?;
        symlink(folder, short.path().join(Self::LINK))?;
        Ok(Self::Link(short))
    }

    fn socket(&self) -> PathBuf {
        let folder = match self {
            Self::Direct(folder) => folder.clone(),
            Self::Descriptor(folder) => format!("/proc/self/fd/{}", folder.as_raw_fd()).into(),
            Self::Link(short) => short.path().join(Self::LINK),
        };
        folder.join(NAME)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn a_socket_in_a_deep_folder_stays_there_and_is_reached_by_each_route() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("deep".repeat(40));
        std::fs::create_dir(&folder).unwrap();
        assert!(UnixListener::bind(folder.join(NAME)).is_err());

        let _listener = UnixListener::bind(Route::link(&folder).unwrap().socket()).unwrap();
        assert!(folder.join(NAME).exists());
        for route in [Route::link(&folder), Route::to(&folder)] {
            let route = route.unwrap();
            let socket = route.socket();
            UnixStream::connect(&socket).unwrap();
            drop(route);
            assert!(folder.join(NAME).exists());
        }
    }
}
