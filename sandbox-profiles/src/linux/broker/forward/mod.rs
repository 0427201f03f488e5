//! The full tier's way out for programs that know nothing of proxies.
//!
//! Their `connect` to another host is led to the launcher, which asks the proxy for that host as
//! any program inside could. So nothing here decides what is allowed, and a call that is let
//! through finds only the sandbox's own loopback.

mod resolver;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{SockType, SockaddrStorage, connect, getsockopt, setsockopt, sockopt};

use self::resolver::Resolver;
use super::caller::Caller;
use super::listener::{Listener, Notification};
use crate::Proxy;

/// Each takes two threads and two descriptors.
const MOST_CONNECTIONS: usize = 300;
/// A connection on loopback is there at once, or not at all.
const ARRIVAL_MILLISECONDS: u16 = 1000;
const DRAIN_TIME: Duration = Duration::from_secs(1);
const DRAIN_POLL: Duration = Duration::from_millis(2);

pub(super) struct Forwarder {
    listener: Arc<Listener>,
    proxy: Proxy,
    resolver: Arc<Resolver>,
}

impl Forwarder {
    /// Takes a capability, which [`start`](Self::start) must no longer have.
    pub fn bind() -> io::Result<UdpSocket> {
        UdpSocket::bind((crate::linux::root::NAME_SERVER, 53))
    }

    pub fn start(listener: Arc<Listener>, proxy: Proxy, dns: UdpSocket) -> io::Result<Arc<Self>> {
        let resolver = Arc::new(Resolver::default());
        let serving = Arc::clone(&resolver);
        thread::Builder::new().spawn(move || serving.serve(&dns))?;
        Ok(Arc::new(Self {
            listener,
            proxy,
            resolver,
        }))
    }

    /// Never blocks. Without a thread to spare, the call still reaches the sandbox's own servers.
    pub fn take(self: &Arc<Self>, call: Notification) {
        let this = Arc::clone(self);
        let has_room = Arc::strong_count(self) <= MOST_CONNECTIONS;
        if !has_room
            || thread::Builder::new()
                .spawn(move || this.serve(&call))
                .is_err()
        {
            self.listener.let_through(&call);
        }
    }

    /// Waits a moment for open connections to end. Each one's thread holds a reference.
    pub fn drain(self: &Arc<Self>) {
        let began = Instant::now();
        while Arc::strong_count(self) > 1 && began.elapsed() < DRAIN_TIME {
            thread::sleep(DRAIN_POLL);
        }
    }

    fn serve(&self, call: &Notification) {
        let Some((socket, address)) = self.outward(call) else {
            return self.listener.let_through(call);
        };
        let Some(near) = self.lead_here(call, socket, address) else {
            return;
        };
        let name = self.resolver.name_at(address.ip());
        let target = name.map_or(address.to_string(), |it| format!("{it}:{}", address.port()));
        let spliced = (self.proxy.tunnel(&target)).and_then(|far| splice(&near, &far));
        if spliced.is_err() {
            // The program then sees a reset, and not a server that has nothing to say.
            let at_once = libc::linger {
                l_onoff: 1,
                l_linger: 0,
            };
            let _ = setsockopt(&near, sockopt::Linger, &at_once);
        }
    }

    /// The caller's socket and its destination, if the call is for TCP to another host.
    fn outward(&self, call: &Notification) -> Option<(OwnedFd, SocketAddr)> {
        let (caller, [socket, address, length, ..]) = (Caller(call.thread), call.arguments);
        let length = (length as u32 as usize).min(size_of::<libc::sockaddr_in6>());
        let address = parse_address(&caller.bytes(address, length).ok()?)?;
        let host = address.ip().to_canonical();
        if host.is_loopback() || host.is_unspecified() {
            return None;
        }
        let socket = caller.copy_descriptor(socket as RawFd).ok()?;
        self.listener.check_waiting(call).ok()?;
        let is_tcp = getsockopt(&socket, sockopt::SockType) == Ok(SockType::Stream);
        is_tcp.then_some((socket, address))
    }

    /// Connects the caller's socket to a new one, and answers its call.
    fn lead_here(&self, call: &Notification, socket: OwnedFd, to: SocketAddr) -> Option<TcpStream> {
        let Ok((here, port)) = listen() else {
            self.listener.answer(call, Err(Errno::EADDRNOTAVAIL));
            return None;
        };
        let loopback: IpAddr = match to {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
        };
        let address = SockaddrStorage::from(SocketAddr::new(loopback, port));
        let connected = connect(socket.as_raw_fd(), &address);
        drop(socket);
        self.listener.answer(call, connected);
        if !matches!(connected, Ok(()) | Err(Errno::EINPROGRESS)) {
            return None;
        }
        let mut waiting = [PollFd::new(here.as_fd(), PollFlags::POLLIN)];
        poll(&mut waiting, ARRIVAL_MILLISECONDS).ok()?;
        Some(here.accept().ok()?.0)
    }
}

fn listen() -> io::Result<(TcpListener, u16)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
fn parse_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let host = match u16::from_ne_bytes(*family).into() {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(host, u16::from_be_bytes(*port)))
}

/// Returns when both ends have finished sending, or either has broken.
fn splice(near: &TcpStream, far: &TcpStream) -> io::Result<()> {
    fn pass_on(mut from: &TcpStream, mut to: &TcpStream) {
        let how = io::copy(&mut from, &mut to).map_or(Shutdown::Both, |_| Shutdown::Write);
        let _ = to.shutdown(how);
    }
    near.set_nodelay(true)?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pass_on(near, far))?;
        pass_on(far, near);
        Ok(())
    })
}
