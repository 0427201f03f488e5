//! A server's answer on its way to the sandbox: decompressed, so that it can be masked.

use std::error::Error;
use std::io;
use std::sync::Arc;

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, EXPECT, HeaderMap, HeaderName, HeaderValue,
    RANGE, SEC_WEBSOCKET_EXTENSIONS, TRAILER, TRANSFER_ENCODING, UPGRADE,
};
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use super::error::Refusal;
use super::mask::Mask;
use crate::http::{Body, Response};

const CHUNK_BYTES: usize = 64 << 10;

type Chunks = BoxStream<'static, io::Result<Bytes>>;

/// Changes a request's headers so that it asks only for an answer that can be masked.
pub fn negotiate(headers: &mut HeaderMap) {
    // Part of a compressed file cannot be decompressed.
    let takes_gzip = words(headers, ACCEPT_ENCODING).any(|word| word == "gzip");
    let coding = if takes_gzip && !headers.contains_key(RANGE) {
        "gzip"
    } else {
        "identity"
    };
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(coding));
    if !words(headers, UPGRADE).eq(["websocket"]) {
        headers.remove(UPGRADE);
    }
    headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    // Link has told the client to go on by the time that it sends the body.
    headers.remove(EXPECT);
}

pub fn masked(response: hyper::Response<Incoming>, mask: Arc<Mask>) -> Result<Response, Refusal> {
    let (mut head, body) = response.into_parts();
    head.extensions.remove::<ReasonPhrase>();
    let headers = &mut head.headers;
    if headers.contains_key(SEC_WEBSOCKET_EXTENSIONS) {
        return Err(Refusal::Unreadable);
    }
    for value in headers.values_mut() {
        if let Some(masked) = mask.header(value.as_bytes()) {
            *value = masked.try_into().map_err(|_| Refusal::Unreadable)?;
        }
    }
    if body.is_end_stream() {
        return Ok(Response::from_parts(head, Body::empty()));
    }

    let mut codings = Vec::from_iter(words(headers, CONTENT_ENCODING));
    codings.extend(words(headers, TRANSFER_ENCODING));
    let is_chunked = codings.pop_if(|last| last == "chunked").is_some();
    codings.retain(|coding| coding != "identity");
    let ends_by_closing = !is_chunked && body.size_hint().exact().is_none();
    if is_chunked || !codings.is_empty() {
        for header in [CONTENT_ENCODING, CONTENT_LENGTH, TRAILER, TRANSFER_ENCODING] {
            headers.remove(header);
        }
    }
    let chunks = body
        .into_data_stream()
        .take_while(move |chunk| {
            future::ready(!(ends_by_closing && chunk.as_ref().is_err_and(is_bare_close)))
        })
        .map_err(io::Error::other);
    let plain = decoded(chunks.boxed(), &codings)?;
    Ok(Response::from_parts(
        head,
        Body::from_stream(mask.stream(plain)),
    ))
}

/// Servers may compress without being asked to, or in another way.
fn decoded(chunks: Chunks, codings: &[String]) -> Result<Chunks, Refusal> {
    let coding = match codings {
        [] => return Ok(chunks),
        [coding] => coding.as_str(),
        _ => return Err(Refusal::Unreadable),
    };
    let compressed = StreamReader::new(chunks);
    let plain: Box<dyn AsyncRead + Send + Unpin> = match coding {
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(compressed);
            decoder.multiple_members(true);
            Box::new(decoder)
        }
        "zstd" => {
            let mut decoder = ZstdDecoder::new(compressed);
            decoder.multiple_members(true);
            Box::new(decoder)
        }
        "deflate" => Box::new(ZlibDecoder::new(compressed)),
        _ => return Err(Refusal::Unreadable),
    };
    Ok(ReaderStream::with_capacity(plain, CHUNK_BYTES).boxed())
}

/// Many simple servers close without ending TLS first, and clients take that for the end.
fn is_bare_close(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|it| it.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
}

/// The items of a header that is a list, in lower case.
fn words(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = String> {
    let values = headers.get_all(name).into_iter();
    let items = values.flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    items
        .map(|item| String::from_utf8_lossy(item).trim().to_lowercase())
        .filter(|word| !word.is_empty())
}
