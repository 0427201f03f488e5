//! An operation's notes, progress and questions, passed to the page that began it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use axum::http::StatusCode;
use axum::{Extension, Json};
use futures::channel::{mpsc, oneshot};
use lnk_agent::sync::Shared;
use lnk_agent::ui::{AskError, Progress, Ui};
use lnk_agent::{Name, Remedy};
use qrcode::QrCode;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

/// How often an open question looks whether its page is still there.
const POLL: Duration = Duration::from_millis(250);
/// Progress is told once for this many bytes.
const BYTES_STEP: u64 = 1 << 20;

type Lines = mpsc::UnboundedSender<Value>;

/// The questions that wait for an answer.
#[derive(Clone, Default)]
pub struct Questions(Arc<Shared<Open>>);

#[derive(Default)]
struct Open {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<String>>,
}

#[derive(Deserialize)]
pub struct Answer {
    id: u64,
    /// `None` declines.
    text: Option<String>,
}

pub async fn answer(
    Extension(questions): Extension<Questions>,
    Json(Answer { id, text }): Json<Answer>,
) -> StatusCode {
    let asker = questions.0.lock().waiting.remove(&id);
    if let Some((asker, text)) = asker.zip(text) {
        asker.send(text).ok();
    }
    StatusCode::NO_CONTENT
}

pub struct PageUi<'a> {
    agent: &'a Name,
    lines: Lines,
    questions: &'a Questions,
}

impl<'a> PageUi<'a> {
    pub fn new(agent: &'a Name, lines: Lines, questions: &'a Questions) -> Self {
        Self {
            agent,
            lines,
            questions,
        }
    }

    fn tell(&self, kind: &str, text: &str) {
        let text = Remedy::from(text.to_owned()).for_shell(self.agent);
        self.lines.unbounded_send(json!({kind: text})).ok();
    }

    /// A page that goes away has said no.
    async fn ask(&self, kind: &str, text: &str, choices: &[&str]) -> Result<String, AskError> {
        let (asker, mut answered) = oneshot::channel();
        let id = {
            let mut open = self.questions.0.lock();
            open.last_id += 1;
            let id = open.last_id;
            open.waiting.insert(id, asker);
            id
        };
        let question = json!({"id": id, "kind": kind, "text": text, "choices": choices});
        self.lines
            .unbounded_send(json!({"question": question}))
            .ok();
        while !self.lines.is_closed() {
            if let Ok(answer) = tokio::time::timeout(POLL, &mut answered).await {
                return answer.map_err(|_| AskError::Declined);
            }
        }
        self.questions.0.lock().waiting.remove(&id);
        Err(AskError::Declined)
    }
}

#[async_trait]
impl Ui for PageUi<'_> {
    fn progress(&self) -> Box<dyn Progress> {
        Box::new(Steps {
            lines: self.lines.clone(),
            bytes: AtomicU64::new(0),
        })
    }

    fn note(&self, text: &str) {
        self.tell("note", text);
    }

    fn warn(&self, text: &str) {
        self.tell("warning", text);
    }

    fn qr_code(&self, address: &str) {
        if let Ok(code) = QrCode::new(address) {
            let rows = code.render().dark_color('#').light_color(' ').build();
            self.lines.unbounded_send(json!({"qr_code": rows})).ok();
        }
        self.note(address);
    }

    fn can_ask(&self) -> bool {
        true
    }

    async fn confirm(&self, question: &str) -> Result<(), AskError> {
        self.ask("confirm", question, &[]).await.map(drop)
    }

    async fn choose(&self, question: &str, choices: &[&str]) -> Result<usize, AskError> {
        let chosen = self.ask("choose", question, choices).await?;
        let place = choices.iter().position(|choice| *choice == chosen);
        place.ok_or(AskError::Declined)
    }

    async fn line(&self, question: &str) -> Result<String, AskError> {
        self.ask("line", question, &[]).await
    }

    async fn secret(&self, prompt: &str) -> Result<SecretString, AskError> {
        self.ask("secret", prompt, &[]).await.map(Into::into)
    }
}

struct Steps {
    lines: Lines,
    bytes: AtomicU64,
}

impl Progress for Steps {
    fn step(&self, step: &str) {
        self.lines.unbounded_send(json!({"step": step})).ok();
    }

    fn received(&self, bytes: u64) {
        let before = self.bytes.fetch_add(bytes, Ordering::Relaxed);
        if (before + bytes) / BYTES_STEP > before / BYTES_STEP {
            let line = json!({"received": before + bytes});
            self.lines.unbounded_send(line).ok();
        }
    }
}
