use std::io;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::sync::mpsc;

use super::*;

/// The far end of a [`Peer`], which reads and writes bare lines.
struct Other {
    input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
}

impl Other {
    async fn say(&mut self, line: impl ToString) {
        let line = line.to_string() + "\n";
        self.input.write_all(line.as_bytes()).await.unwrap();
    }

    async fn hear(&mut self) -> Value {
        serde_json::from_str(&self.output.next_line().await.unwrap().unwrap()).unwrap()
    }
}

fn connect() -> (Peer, mpsc::UnboundedReceiver<Incoming>, Other) {
    let ((input, reader), (writer, output)) = (duplex(1 << 16), duplex(1 << 16));
    let (sender, received) = mpsc::unbounded_channel();
    let peer = Peer::connect(reader, writer, move |message| drop(sender.send(message)));
    let output = BufReader::new(output).lines();
    (peer, received, Other { input, output })
}

#[tokio::test]
async fn replies_find_their_calls_in_any_order_and_follow_what_came_before() {
    let (peer, mut received, mut other) = connect();
    let first = peer.forward("a".into(), json!({"n": 1}));
    let second = peer.forward("b".into(), Value::Null);
    peer.notify("c", json!({}));
    for sent in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "a", "params": {"n": 1}}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "b"}),
        json!({"jsonrpc": "2.0", "method": "c", "params": {}}),
    ] {
        assert_eq!(other.hear().await, sent);
    }

    other.say(json!({"id": 9, "result": "unasked"})).await;
    other.say(json!({"id": 2})).await;
    other.say(json!({"method": "$/cancel_request"})).await;
    other.say(json!({"method": "update"})).await;
    other.say(json!({"id": 1, "result": "one"})).await;
    assert_eq!(first.await.unwrap(), "one");
    assert_eq!(received.try_recv().unwrap().method, "update");
    assert_eq!(second.await.unwrap(), Value::Null);
}

#[tokio::test]
async fn an_error_of_any_shape_gives_its_reason() {
    let (peer, _received, mut other) = connect();
    for (error, reason) in [
        (json!({"code": 1, "message": "No"}), "No"),
        (json!({"code": 1, "message": "No", "data": "x"}), "No: x"),
        (
            json!({"code": 1, "message": "No", "data": {"details": "x"}}),
            "No: x",
        ),
        (json!({"why": "x"}), r#"{"why":"x"}"#),
    ] {
        let call = peer.forward("a".into(), Value::Null);
        let id = other.hear().await["id"].take();
        other.say(json!({"id": id, "error": error})).await;
        assert_eq!(call.await.unwrap_err().to_string(), reason);
    }
}

#[tokio::test]
async fn every_request_gets_one_answer_and_a_bad_line_an_error() {
    let (_peer, mut received, mut other) = connect();
    for id in [json!("a"), json!(0), json!(null)] {
        other.say(json!({"id": id, "method": "m"})).await;
    }
    let mut next = async || received.recv().await.unwrap().responder.unwrap();
    next().await.respond(Ok::<_, io::Error>(7));
    next().await.method_not_found();
    drop(next().await);
    for line in ["Starting...", "", "[]", r#"{"method": 1}"#] {
        other.say(line).await;
    }

    let answer = json!({"jsonrpc": "2.0", "id": "a", "result": 7});
    assert_eq!(other.hear().await, answer);
    for expected in [
        json!([0, -32601]),
        json!([null, -32603]),
        json!([null, -32700]),
        json!([null, -32600]),
        json!([null, -32600]),
    ] {
        let answer = other.hear().await;
        assert_eq!(json!([answer["id"], answer["error"]["code"]]), expected);
    }
}

#[tokio::test]
async fn the_end_of_either_stream_fails_waiting_and_later_calls() {
    for input_ends in [true, false] {
        let (peer, mut received, Other { input, output }) = connect();
        let _open = ((!input_ends).then_some(input), input_ends.then_some(output));
        for _ in 0..2 {
            let reply = peer.forward("a".into(), Value::Null).await;
            assert!(matches!(reply, Err(Error::Closed)));
        }
        peer.closed().await;
        assert!(received.recv().await.is_none());
    }
}

#[tokio::test]
async fn a_request_is_answered_after_the_input_has_ended_and_bad_lines_only_so_often() {
    let (peer, mut received, mut other) = connect();
    other.say("x\n".repeat(500)).await;
    other.say(json!({"id": 1, "method": "m"})).await;
    other.input.shutdown().await.unwrap();
    peer.closed().await;
    let responder = received.recv().await.unwrap().responder.unwrap();
    responder.respond(Ok::<_, io::Error>("late"));
    peer.flushed().await;

    for _ in 0..100 {
        assert_eq!(other.hear().await["error"]["code"], -32700);
    }
    assert_eq!(other.hear().await["result"], "late");
    assert_eq!(other.output.next_line().await.unwrap(), None);
}
