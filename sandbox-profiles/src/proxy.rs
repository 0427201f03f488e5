//! The HTTP proxy through which a sandbox reaches other hosts.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde::{Deserialize, Serialize};

const LONGEST_HEAD: usize = 8 << 10;

/// An HTTP proxy on the sandbox's loopback.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proxy {
    /// One of the command's services.
    pub port: u16,
    /// The value of `Proxy-Authorization`.
    pub authorization: String,
}

impl Proxy {
    /// Connects to `target`, which is `host:port`. A refusal's error holds the proxy's reason.
    pub fn tunnel(&self, target: &str) -> io::Result<TcpStream> {
        if !target.bytes().all(|byte| byte.is_ascii_graphic()) {
            let cause = format!("{target:?} is not a host and a port");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.set_nodelay(true)?;
        let request = format!(
            "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nProxy-Authorization: {}\r\n\r\n",
            self.authorization
        );
        stream.write_all(request.as_bytes())?;
        if read_head(&stream)?.split(' ').nth(1) == Some("200") {
            return Ok(stream);
        }
        let mut reason = String::new();
        BufReader::new(stream).read_line(&mut reason)?;
        let kind = io::ErrorKind::ConnectionRefused;
        Err(io::Error::new(kind, reason.trim_end()))
    }
}

/// Byte by byte, since what follows is the server's greeting.
fn read_head(mut stream: &TcpStream) -> io::Result<String> {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        if head.len() >= LONGEST_HEAD {
            return Err(io::ErrorKind::InvalidData.into());
        }
        stream.read_exact(&mut byte)?;
        head.push(byte[0].into());
    }
    Ok(head)
}
