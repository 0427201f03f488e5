//! Hiding secrets in a WebSocket server's frames (RFC 6455, section 5.2).

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::mask::{Mask, Window};

/// Bounds the memory that a run of empty frames can take.
const MAX_WAITING: usize = 1 << 16;

/// The frames not yet passed on whole: each one's unsent header, and how much payload it lacks.
type Waiting = VecDeque<(Vec<u8>, usize)>;

/// Headers pass unchanged. A message's fragments are masked as one, and none of it is held back
/// once it has ended.
pub(super) async fn copy_masked(
    from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    mask: Arc<Mask>,
) -> io::Result<()> {
    let mut from = BufReader::new(from);
    let (mut window, mut waiting) = (Window::new(mask), Waiting::new());
    while !from.fill_buf().await?.is_empty() {
        let (header, mut left) = read_header(&mut from).await?;
        // A control frame is always final.
        let is_final = header[0] & 0x80 != 0;
        waiting.push_back((header, left));
        while left > 0 {
            let chunk = from.fill_buf().await?;
            let count = chunk.len().min(left);
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let decided = framed(&mut waiting, &window.push(&chunk[..count]));
            from.consume(count);
            left -= count;
            to.write_all(&decided).await?;
        }
        if is_final || waiting.len() > MAX_WAITING {
            let rest = framed(&mut waiting, &window.flush());
            to.write_all(&rest).await?;
        }
        to.flush().await?;
    }
    Ok(())
}

/// Also returns the payload's length.
async fn read_header(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(Vec<u8>, usize)> {
    let mut header = vec![0_u8; 2];
    from.read_exact(&mut header).await?;
    let size = match header[1] {
        short @ 0..=125 => return Ok((header, usize::from(short))),
        126 => 2,
        127 => 8,
        _ => return Err(io::Error::other("a server's frame has a masking key")),
    };
    let mut length = [0_u8; 8];
    from.read_exact(&mut length[8 - size..]).await?;
    header.extend_from_slice(&length[8 - size..]);
    let length = usize::try_from(u64::from_be_bytes(length)).map_err(io::Error::other)?;
    Ok((header, length))
}

/// Puts the waiting headers back among the next bytes of payload.
fn framed(waiting: &mut Waiting, mut payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some((header, left)) = waiting.front_mut() {
        let (own, rest) = payload.split_at(payload.len().min(*left));
        bytes.append(header);
        bytes.extend_from_slice(own);
        *left -= own.len();
        if *left > 0 {
            break;
        }
        payload = rest;
        waiting.pop_front();
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_message_arrives_whole_and_a_secret_is_masked_across_fragments() {
        let secrets = vec![("KEY".parse().unwrap(), "ghp_sesame".into())];
        let long = [&b"\x82\x7e\x01\x00"[..], &[b'g'; 256][..]].concat();
        let among = |message: &[u8]| [&long[..], message, &b"\x89\x00\x81\x04pong"[..]].concat();
        let sent = among(b"\x01\x06a ghp_\x00\x00\x80\x07sesame!");
        let mut passed = Vec::<u8>::new();
        let copy = copy_masked(&sent[..], &mut passed, Arc::new(Mask::new(secrets)));
        copy.await.unwrap();
        assert_eq!(passed, among(b"\x01\x06a ****\x00\x00\x80\x07******!"));
    }
}
