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
type Receive = Box<dyn FnMut(Incoming) + Send>;

/// A message that the other end began. It stays JSON, so that unknown kinds survive forwarding.
pub struct Incoming {
    pub method: String,
    pub params: Value,
    /// Present when the message is a request.
    pub responder: Option<Responder>,
}

/// Answers one request, with an error if it is dropped unused. An answer to a closed connection
/// is dropped, as nobody waits for it.
pub struct Responder {
    id: Option<Value>,
    peer: Peer,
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
            self.peer.send(Message::Response { id, result });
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
    outgoing: mpsc::UnboundedSender<Message>,
    calls: Mutex<Calls>,
    closed: CancellationToken,
    overlong: CancellationToken,
}

/// The requests that wait for a reply.
#[derive(Default)]
struct Calls {
    last_id: u64,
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
        let peer = Self(Arc::new(Connection {
            outgoing,
            calls: Mutex::default(),
            closed: CancellationToken::new(),
            overlong: CancellationToken::new(),
        }));
        tokio::spawn(read(Closer(peer.clone()), reader, receive));
        tokio::spawn(write(Closer(peer.clone()), writer, queue));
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
        let mut calls = self.calls();
        if !self.0.closed.is_cancelled() {
            calls.last_id += 1;
            let id = calls.last_id;
            calls.waiting.insert(id, answer);
            let id = Some(id.into());
            self.send(Message::Call { id, method, params });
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

    /// Completes if the other end has passed [`MAX_LINE_BYTES`], which closes the connection.
    pub async fn overflowed(&self) -> Error {
        self.0.overlong.cancelled().await;
        Error::Overlong
    }

    fn send(&self, message: Message) {
        self.0.outgoing.send(message).ok();
    }

    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.0.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn dispatch(&self, line: &str, receive: &mut Receive) {
        match Message::parse(line) {
            // Optional, and about this connection's own ids, so never to be passed along.
            Ok(Message::Call {
                id: None, method, ..
            }) if method.starts_with("$/") => {}
            Ok(Message::Call { id, method, params }) => receive(Incoming {
                method,
                params,
                responder: id.is_some().then(|| Responder {
                    id,
                    peer: self.clone(),
                }),
            }),
            Ok(Message::Response { id, result }) => {
                if let Some(answer) = id.as_u64().and_then(|id| self.calls().waiting.remove(&id)) {
                    answer.send(result).ok();
                }
            }
            Err(failure) => self.send(Message::Response {
                id: Value::Null,
                result: Err(failure),
            }),
        }
    }
}

/// Closes the connection when either of its tasks ends, even by a panic.
struct Closer(Peer);

impl Drop for Closer {
    fn drop(&mut self) {
        // Under the lock, so that no call begins to wait afterwards.
        let mut calls = self.0.calls();
        self.0.0.closed.cancel();
        calls.waiting.clear();
    }
}

async fn read(closer: Closer, reader: Reader, mut receive: Receive) {
    let Closer(peer) = &closer;
    let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    while let Some(Some(line)) = peer.0.closed.run_until_cancelled(lines.next()).await {
        match line {
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => peer.dispatch(&line, &mut receive),
            Err(LinesCodecError::MaxLineLengthExceeded) => return peer.0.overlong.cancel(),
            Err(LinesCodecError::Io(_)) => return,
        }
    }
}

async fn write(closer: Closer, mut writer: Writer, mut queue: mpsc::UnboundedReceiver<Message>) {
    let Closer(peer) = &closer;
    loop {
        let message = tokio::select! {
            // What was sent before the end still goes out.
            biased;
            Some(message) = queue.recv() => message,
            () = peer.closed() => break,
        };
        let written = writer.write_all(message.into_line().as_bytes()).await;
        if written.is_err() || writer.flush().await.is_err() {
            return;
        }
    }
    writer.shutdown().await.ok();
}
