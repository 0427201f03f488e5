//! The record's bounds, and whose each thing is.

use tempfile::TempDir;

use super::recorder::{MAX_HOSTS, MAX_TOOL_CALLS};
use super::*;
use crate::Agent;
use crate::database::Database;
use crate::journal::{Journal, Message, Purpose};

struct NoSecrets;

impl Masker for NoSecrets {
    fn refresh(&mut self) {}

    fn mask(&self, text: &str) -> String {
        text.into()
    }
}

struct Fixture {
    agent: Agent,
    journal: Journal,
    recorder: Recorder,
    _root: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let agent = crate::tests::agent_in(root.path());
        Self {
            journal: Journal::open(&agent).unwrap(),
            recorder: Recorder::start(&agent, NoSecrets).unwrap(),
            agent,
            _root: root,
        }
    }

    fn begin(&self, chat: &str) -> (TurnRecording, Scope) {
        let message = Message::new(chat.parse().unwrap(), "hello");
        let id = self.journal.accept(&message, Purpose::Prompt).unwrap();
        let turn = self.journal.turn(id.unwrap()).unwrap();
        let recording = self.recorder.begin(&turn);
        (recording, self.recorder.scope(Some(&turn.chat)))
    }

    fn page(&self) -> Page {
        let options = Options {
            chat: None,
            last: 100,
            before: None,
        };
        self.recorder.flush();
        page(&self.agent, &self.journal, &options).unwrap()
    }
}

fn call<'a>(id: &'a str, arguments: &'a str) -> Call<'a> {
    let name = "shell";
    Call {
        id,
        name,
        arguments,
    }
}

#[test]
fn a_flood_fills_only_its_own_part_of_its_own_entry() {
    let fixture = Fixture::new();
    let (recorder, (_turn, scope)) = (&fixture.recorder, fixture.begin("main"));
    for port in 0..10_000 {
        recorder.dialled(&format!("a.example:{port}"), HostOutcome::Refused);
        recorder.tool_called(&scope, call("", "{}"));
    }
    recorder.dialled("b.example:443", HostOutcome::Reached);
    recorder.used_secret("KEY", "b.example:443");

    let entry = &fixture.page().entries[0];
    assert!(entry.incomplete);
    assert_eq!(entry.tools.len(), MAX_TOOL_CALLS as usize);
    assert_eq!(entry.hosts[MAX_HOSTS].host, "b.example:443");
    assert_eq!(entry.secrets.len(), 1);
}

#[test]
fn the_oldest_entries_make_room_and_the_last_page_says_so() {
    let fixture = Fixture::new();
    for _ in 0..40 {
        let (_turn, scope) = fixture.begin("main");
        (fixture.recorder).tool_called(&scope, call("", &"x".repeat(100_000)));
    }
    assert!(!fixture.page().trimmed);
    let database = Database::open(&fixture.agent, &SCHEMA).unwrap();
    database.run(|it| writer::trim(it, 256 << 10)).unwrap();

    let page = fixture.page();
    assert!(page.trimmed && (8..16).contains(&page.entries.len()));
    assert_eq!(page.entries[0].turn.as_ref().unwrap().id, 40);
    assert!(
        page.describe(Style::Terminal)
            .starts_with("Link has dropped")
    );
}

#[test]
fn a_result_and_a_host_find_their_turn_among_several() {
    let fixture = Fixture::new();
    let recorder = &fixture.recorder;
    let [(_first, one), (_second, two)] = ["one", "two"].map(|chat| fixture.begin(chat));
    recorder.tool_called(&one, call("call_0", r#"{"a": 1, "b": 2}"#));
    recorder.tool_called(&two, call("call_0", r#"{"a": 1, "b": 2}"#));
    // This harness has given the call another id, and written its arguments anew.
    let (chat, repeated) = ("two".parse().ok(), call("call0", r#"{"b":2,"a":1}"#));
    recorder.tool_returned(chat.as_ref(), repeated, ToolOutcome::Returned, "done");
    recorder.dialled("a.example:443", HostOutcome::Reached);

    let page = fixture.page();
    let (two, one) = (&page.entries[0], &page.entries[1]);
    assert_eq!(two.tools[0].result.as_deref(), Some("done"));
    assert_eq!(one.tools[0].outcome, ToolOutcome::Unknown);
    assert!(two.hosts.is_empty() && !one.hosts[0].ambiguous);
}
