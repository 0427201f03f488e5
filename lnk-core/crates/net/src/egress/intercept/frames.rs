//! Hiding secrets in a WebSocket server's frames (RFC 6455, section 5.2).

use std::collections::VecDeque;
use std::sync::Arc;
use std::{io, mem};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::mask::{Mask, Window};

/// Bounds the memory that a run of empty frames can take.
const MAX_WAITING: usize = 1 << 16;
const FINAL: u8 = 0x80;
/// The first bytes of a ping and a pong, which may come between a message's fragments.
const HEARTBEATS: [u8; 2] = [0x89, 0x8a];
const MAX_CONTROL_BYTES: usize = 125;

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
    let (mut window, mut waiting) = (Window::new(Arc::clone(&mask)), Waiting::new());
    while !from.fill_buf().await?.is_empty() {
        let (header, mut left) = read_header(&mut from).await?;
        let is_heartbeat = HEARTBEATS.contains(&header[0]) && left <= MAX_CONTROL_BYTES;
        let ends_message = header[0] & FINAL != 0 && !is_heartbeat;
        if is_heartbeat {
            // It is no part of the message, but cannot pass before what is held back of that.
            let mut payload = vec![0; mem::take(&mut left)];
            from.read_exact(&mut payload).await?;
            let mut own = Window::new(Arc::clone(&mask));
            let frame = [&header[..], &own.push(&payload), &own.flush()].concat();
            waiting.push_back((frame, 0));
            to.write_all(&framed(&mut waiting, &[])).await?;
        } else {
            waiting.push_back((header, left));
        }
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
        if ends_message || waiting.len() > MAX_WAITING {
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

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;

    const SECRET: &str = "ghp_sesame";

    fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
        match u8::try_from(payload.len()) {
            Ok(short @ ..=125) => [&[first, short], payload].concat(),
            _ => [
                &[first, 127][..],
                &(payload.len() as u64).to_be_bytes(),
                payload,
            ]
            .concat(),
        }
    }

    /// The text in fragments of these sizes. After some of them comes a ping.
    fn message(text: &str, cuts: &[(usize, bool)], ping: &str) -> Vec<u8> {
        let (mut bytes, mut rest, mut opcode) = (Vec::new(), text.as_bytes(), 1);
        for (size, has_ping) in cuts {
            let fragment;
            (fragment, rest) = rest.split_at(rest.len().min(*size));
            bytes.extend(frame(mem::take(&mut opcode), fragment));
            if *has_ping {
                bytes.extend(frame(HEARTBEATS[0], ping.as_bytes()));
            }
        }
        [bytes, frame(FINAL | opcode, rest)].concat()
    }

    fn passed(sent: &[u8]) -> (io::Result<()>, Vec<u8>) {
        let mask = Mask::new(vec![("KEY".parse().unwrap(), SECRET.into())]);
        let mut passed = Vec::new();
        let result = futures::executor::block_on(copy_masked(sent, &mut passed, Arc::new(mask)));
        (result, passed)
    }

    proptest! {
        #![proptest_config(lnk_agent::fuzz::config())]

        #[test]
        fn only_the_secret_changes_however_a_message_is_cut(
            text in "(ghp_sesame|ghp_|g|x|x{130}){0,5}",
            ping in "(ghp_sesame|ghp_|x){0,2}",
            cuts in prop::collection::vec((0..12_usize, any::<bool>()), 0..6),
        ) {
            let masked = |text: &str| text.replace(SECRET, &"*".repeat(SECRET.len()));
            let (result, passed) = passed(&message(&text, &cuts, &ping).repeat(2));
            result?;
            prop_assert_eq!(passed, message(&masked(&text), &cuts, &masked(&ping)).repeat(2));
        }

        #[test]
        fn any_bytes_pass_as_they_are_until_they_make_no_frame(
            sent in prop::collection::vec(prop::sample::select(&b"\x00\x01\x02\x7e\x7f\x80\x81\x88\x89\xffg"[..]), 0..30),
        ) {
            prop_assert!(sent.starts_with(&passed(&sent).1));
        }
    }
}
