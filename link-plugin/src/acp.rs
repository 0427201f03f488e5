//! One end of an Agent Client Protocol connection. The only module that names the ACP crate,
//! whose interface changes often.

use std::io;

use agent_client_protocol::{
    ConnectionTo, Dispatch, ErrorCode, Lines, UntypedMessage, UntypedRole,
    is_connection_terminated, is_incoming_transport_closed, on_receive_dispatch,
};
use futures::{SinkExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};
use tokio_util::sync::CancellationToken;

pub use agent_client_protocol::schema::ProtocolVersion;
pub use agent_client_protocol::v1::schema;

/// The longest message that either end accepts. A longer one ends the connection.
pub const MAX_LINE_BYTES: usize = 64 << 20;

pub const SESSION_UPDATE: &str = "session/update";
pub const SESSION_CANCEL: &str = "session/cancel";
pub const ELICITATION: &str = "elicitation/create";

/// The parameters of a request, which fix its name and its reply.
pub trait Method: Serialize + DeserializeOwned {
    const NAME: &str;
    type Reply: Serialize + DeserializeOwned;
}

macro_rules! methods {
    ($($name:literal: $request:ty => $reply:ty,)*) => {$(
        impl $crate::acp::Method for $request {
            const NAME: &str = $name;
            type Reply = $reply;
        }
    )*};
}
pub(crate) use methods;

methods! {
    "initialize": schema::InitializeRequest => schema::InitializeResponse,
    "session/new": schema::NewSessionRequest => schema::NewSessionResponse,
    "session/load": schema::LoadSessionRequest => Value,
    "session/list": schema::ListSessionsRequest => schema::ListSessionsResponse,
    "session/prompt": schema::PromptRequest => schema::PromptResponse,
    "session/request_permission":
        schema::RequestPermissionRequest => schema::RequestPermissionResponse,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the connection closed")]
    Closed,
    #[error("an ACP message was longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)]
    Overlong,
    /// The other end answered with an error.
    #[error("{0}")]
    Refused(String),
    #[error("malformed ACP message")]
    Malformed(#[from] serde_json::Error),
}

impl From<agent_client_protocol::Error> for Error {
    fn from(error: agent_client_protocol::Error) -> Self {
        if is_connection_terminated(&error) || is_incoming_transport_closed(&error) {
            return Self::Closed;
        }
        // Agents tend to say "Internal error" and put the reason in `data`.
        let data = error.data.unwrap_or_default();
        match data.get("details").unwrap_or(&data) {
            Value::Null => Self::Refused(error.message),
            Value::String(reason) => Self::Refused(format!("{}: {reason}", error.message)),
            reason => Self::Refused(format!("{}: {reason}", error.message)),
        }
    }
}

/// A message that the other end began. It stays JSON, so that unknown kinds survive forwarding.
pub struct Incoming {
    pub method: String,
    pub params: Value,
    /// Present when the message is a request.
    pub responder: Option<Responder>,
}

/// Answers one request. An answer to a closed connection is dropped, as nobody waits for it.
pub struct Responder(agent_client_protocol::Responder);

impl Responder {
    pub fn respond(self, result: Result<impl Serialize, impl std::error::Error>) {
        let result = result
            .map_err(|error| crate::describe(&error))
            .and_then(|reply| serde_json::to_value(reply).map_err(|error| error.to_string()))
            .map_err(|reason| agent_client_protocol::Error::new(ErrorCode::INTERNAL_ERROR, reason));
        self.0.respond_with_result(result).ok();
    }

    pub fn method_not_found(self) {
        let error = agent_client_protocol::Error::method_not_found();
        self.0.respond_with_error(error).ok();
    }
}

#[derive(Clone)]
pub struct Peer {
    connection: ConnectionTo<UntypedRole>,
    overlong: CancellationToken,
}

impl Peer {
    /// Serves the connection until `reader` ends. `receive` sees messages in order, and sees all
    /// that came before a reply before that reply is returned; it must not block.
    pub async fn connect(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
        mut receive: impl FnMut(Incoming) + Send + 'static,
    ) -> Result<Self, Error> {
        let overlong = CancellationToken::new();
        let alarm = overlong.clone();
        let unreadable = move |error| {
            if matches!(error, LinesCodecError::MaxLineLengthExceeded) {
                alarm.cancel();
            }
            io::Error::other(error)
        };
        let lines = Lines::new(
            SinkExt::<String>::sink_map_err(
                FramedWrite::new(writer, LinesCodec::new()),
                io::Error::other,
            ),
            FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_LINE_BYTES))
                .map_err(unreadable),
        );
        let (connected, connection) = oneshot::channel();
        let handler = async move |dispatch: Dispatch, _| {
            let (message, responder) = match dispatch {
                Dispatch::Request(message, responder) => (message, Some(Responder(responder))),
                Dispatch::Notification(message) => (message, None),
                Dispatch::Response(result, router) => return router.route_with_result(result),
            };
            let (method, params) = message.into_parts();
            receive(Incoming {
                method,
                params,
                responder,
            });
            Ok(())
        };
        tokio::spawn(
            UntypedRole
                .builder()
                .on_receive_dispatch(handler, on_receive_dispatch!())
                .connect_with(lines, async move |connection| {
                    connected.send(connection.clone()).ok();
                    connection.incoming_closed().await;
                    Ok(())
                }),
        );
        let connection = connection.await.map_err(|_| Error::Closed)?;
        Ok(Self {
            connection,
            overlong,
        })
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
        let sent = self
            .connection
            .send_request(UntypedMessage { method, params });
        async move { Ok(sent.block_task().await?) }
    }

    /// A notification to a closed connection is dropped; [`closed`](Self::closed) reports that.
    pub fn notify(&self, method: &str, params: Value) {
        let method = method.to_owned();
        self.connection
            .send_notification(UntypedMessage { method, params })
            .ok();
    }

    pub async fn closed(&self) {
        self.connection.terminated().await;
    }

    /// Completes if the other end has passed [`MAX_LINE_BYTES`], which closes the connection.
    pub async fn overflowed(&self) -> Error {
        self.overlong.cancelled().await;
        Error::Overlong
    }
}
