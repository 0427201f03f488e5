//! What the caller and the launcher say to each other.
//!
//! The caller sends a [`Request`] and the launcher answers with a [`Reply`]. In the full tier, one
//! listener for each service follows, and then each scratch folder. From then on the caller sends a
//! byte for each signal, or [`NEW_SOCKET`].

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::grants::Grants;
use crate::limits::Ceilings;
use crate::tier::Mode;
use crate::{Failure, Proxy};

/// The launcher's only variable: the number of the descriptor that leads to its caller.
pub(crate) const CONTROL_VARIABLE: &str = "SANDBOX_CONTROL_FD";
/// No signal has this number. The launcher answers with a TCP socket of the sandbox's network.
pub(crate) const NEW_SOCKET: u8 = 0;
/// The full tier's folders whose files are memory.
pub(crate) const SCRATCH_FOLDERS: [&str; 2] = ["/tmp", "/dev/shm"];

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub mode: Mode,
    pub grants: Grants,
    pub own_ports: Vec<u16>,
    pub service_ports: Vec<u16>,
    /// Only where the mode [forwards](Mode::forwards).
    pub proxy: Option<Proxy>,
    pub ceilings: Option<Ceilings>,
    /// A probe has none: it takes every step but the last.
    pub invocation: Option<Invocation>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    #[serde(with = "raw_path")]
    pub cwd: PathBuf,
}

/// Whether the command has been executed.
pub(crate) type Reply = Result<(), Failure>;

pub(crate) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    socket.write_all(&[&length.to_ne_bytes(), body.as_slice()].concat())
}

/// Reads one message and not a byte more, since a descriptor may ride on the next.
pub(crate) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

pub(crate) fn send_descriptor(socket: &UnixStream, descriptor: OwnedFd) -> io::Result<()> {
    sendmsg::<()>(
        socket.as_raw_fd(),
        &[IoSlice::new(&[0])],
        &[ControlMessage::ScmRights(&[descriptor.as_raw_fd()])],
        MsgFlags::empty(),
        None,
    )?;
    Ok(())
}

pub(crate) fn receive_descriptor(socket: &UnixStream) -> io::Result<OwnedFd> {
    let flags = cfg_select! {
        target_os = "linux" => MsgFlags::MSG_CMSG_CLOEXEC,
        _ => MsgFlags::empty(),
    };
    let mut carrier = [0];
    let mut space = nix::cmsg_space!(RawFd);
    let rights = loop {
        let mut buffers = [IoSliceMut::new(&mut carrier)];
        match recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), flags) {
            Err(Errno::EINTR) => {}
            received => break received?.cmsgs()?.next(),
        }
    };
    match rights {
        Some(ControlMessageOwned::ScmRights(descriptors)) if let [descriptor] = *descriptors => {
            // SAFETY: the kernel has just created this descriptor, so nothing else owns it.
            Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
        }
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Serializes a path as bytes; serde's own form refuses one that is not UTF-8.
pub(crate) mod raw_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
