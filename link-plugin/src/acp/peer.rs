//! One end of a connection: JSON-RPC 2.0, one message to a line.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use serde::Serialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::sync::CancellationToken;

use super::message::{Failure, Message};
use super::{Error, MAX_LINE_BYTES, Method};

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;
type Outgoing = mpsc::UnboundedSender<Message>;
type Receive = Box<dyn FnMut(Incoming) + Send>;

/// Errors must not pile up for an end that prints something else and never reads.
const MAX_BAD_LINES_ANSWERED: usize = 100;

/// A message that the other end began. It stays JSON, so that unknown kinds survive forwarding.
pub struct Incoming {
    pub method: String,
    pub params: Value,
    /// Present when the message is a request.
    pub responder: Option<Responder>,
}

/// Answers one request, with an error if it is dropped unused. An answer that cannot be
/// written is dropped, as nobody waits for it.
pub struct Responder {
    id: Option<Value>,
    /// Its own, so that it can still answer after the other end has stopped sending.
    outgoing: Outgoing,
}

impl Responder {
    pub fn respond(mut self, result: Result<impl Serialize, impl std::error::Error>) {
        let result = result
            .map_err(|error| crate::describe(&error))
            .and_then(|reply| serde_json::to_value(reply).map_err(|error| error.to_string()));
        self.send(result.map_err(Failure::internal));
    }

    pub fn method_not_found(mut self) {
        self.send(Err(Failure::method_not_found()));
    }

    fn send(&mut self, result: Result<Value, Failure>) {
        if let Some(id) = self.id.take() {
            self.outgoing.send(Message::Response { id, result }).ok();
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.send(Err(Failure::internal("it was left unanswered".into())));
    }
}

#[derive(Clone)]
pub struct Peer(Arc<Connection>);

struct Connection {
    /// `None` once it is closed.
    open: Mutex<Option<Open>>,
    closed: CancellationToken,
    overflowed: CancellationToken,
    flushed: CancellationToken,
}

struct Open {
    outgoing: Outgoing,
    last_id: u64,
    /// The requests that wait for a reply.
    waiting: HashMap<u64, oneshot::Sender<Result<Value, Failure>>>,
}

impl Peer {
    /// Serves the connection until `reader` ends. `receive` sees messages in order, and sees all
    /// that came before a reply before that reply is returned; it must not block.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn connect(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
        receive: impl FnMut(Incoming) + Send + 'static,
    ) -> Self {
        let (reader, writer) = (Box::new(Box::pin(reader)), Box::new(Box::pin(writer)));
        Self::spawn(reader, writer, Box::new(receive))
    }

    fn spawn(reader: Reader, writer: Writer, receive: Receive) -> Self {
        let (outgoing, queue) = mpsc::unbounded_channel();
        let open = Open {
            outgoing,
            last_id: 0,
            waiting: HashMap::new(),
        };
        let peer = Self(Arc::new(Connection {
            open: Mutex::new(Some(open)),
            closed: CancellationToken::new(),
            overflowed: CancellationToken::new(),
            flushed: CancellationToken::new(),
        }));
        let closer = || Closer { peer: peer.clone() };
        tokio::spawn(read(closer(), reader, receive));
        tokio::spawn(write(closer(), writer, queue));
        peer
    }

    /// Sends at once, so that a later [`notify`](Self::notify) cannot overtake it.
    pub fn call<M: Method>(
        &self,
        request: &M,
    ) -> impl Future<Output = Result<M::Reply, Error>> + Send + use<M> {
        let sent = serde_json::to_value(request).map(|params| self.forward(M::NAME.into(), params));
        async move { Ok(serde_json::from_value(sent?.await?)?) }
    }

    /// [`call`](Self::call), for a request that is only passed along.
    pub fn forward(
        &self,
        method: String,
        params: Value,
    ) -> impl Future<Output = Result<Value, Error>> + Send + use<> {
        let (answer, reply) = oneshot::channel();
        if let Some(open) = &mut *self.open() {
            // Those that were given up on may never be answered.
            open.waiting.retain(|_, answer| !answer.is_closed());
            open.last_id += 1;
            open.waiting.insert(open.last_id, answer);
            let id = Some(open.last_id.into());
            open.outgoing
                .send(Message::Call { id, method, params })
                .ok();
        }
        async move { Ok(reply.await.map_err(|_| Error::Closed)??) }
    }

    /// A notification to a closed connection is dropped; [`closed`](Self::closed) reports that.
    pub fn notify(&self, method: &str, params: Value) {
        let (id, method) = (None, method.to_owned());
        self.send(Message::Call { id, method, params });
    }

    pub async fn closed(&self) {
        self.0.closed.cancelled().await;
    }

    /// Completes when the connection is closed and every answer has been written.
    pub async fn flushed(&self) {
        self.0.flushed.cancelled().await;
    }

    /// Completes if the other end has passed [`MAX_LINE_BYTES`], which closes the connection.
    pub async fn overflowed(&self) -> Error {
        self.0.overflowed.cancelled().await;
        Error::Overlong
    }

    fn send(&self, message: Message) {
        if let Some(open) = &*self.open() {
            open.outgoing.send(message).ok();
        }
    }

    fn open(&self) -> MutexGuard<'_, Option<Open>> {
        self.0.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Passes a reply to its caller, and returns what the other end began.
    fn route(&self, message: Message) -> Option<Incoming> {
        let mut open = self.open();
        let open = open.as_mut()?;
        match message {
            // Optional, and about this connection's own ids, so never to be passed along.
            Message::Call {
                id: None, method, ..
            } if method.starts_with("$/") => None,
            Message::Call { id, method, params } => Some(Incoming {
                method,
                params,
                responder: id.is_some().then(|| Responder {
                    id,
                    outgoing: open.outgoing.clone(),
                }),
            }),
            Message::Response { id, result } => {
                open.waiting.remove(&id.as_u64()?)?.send(result).ok();
                None
            }
        }
    }
}

/// Closes the connection when either of its tasks ends, even by a panic.
struct Closer {
    peer: Peer,
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.peer.0.closed.cancel();
        self.peer.open().take();
    }
}

async fn read(closer: Closer, reader: Reader, mut receive: Receive) {
    let (peer, mut bad_lines) = (&closer.peer, 0);
    let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    while let Some(Some(line)) = peer.0.closed.run_until_cancelled(lines.next()).await {
        let parsed = match line {
            Ok(line) if line.trim().is_empty() => continue,
            Ok(line) => Message::parse(&line),
            Err(LinesCodecError::MaxLineLengthExceeded) => return peer.0.overflowed.cancel(),
            Err(LinesCodecError::Io(_)) => return,
        };
        match parsed {
            Ok(message) => peer.route(message).into_iter().for_each(&mut receive),
            Err(failure) if bad_lines < MAX_BAD_LINES_ANSWERED => {
                bad_lines += 1;
                let (id, result) = (Value::Null, Err(failure));
                peer.send(Message::Response { id, result });
            }
            Err(_) => {}
        }
    }
}

async fn write(closer: Closer, mut writer: Writer, mut queue: mpsc::UnboundedReceiver<Message>) {
    let _flushed = closer.peer.0.flushed.clone().drop_guard();
    while let Some(message) = queue.recv().await {
        let written = writer.write_all(message.into_line().as_bytes()).await;
        if written.is_err() || writer.flush().await.is_err() {
            return;
        }
    }
    writer.shutdown().await.ok();
}
