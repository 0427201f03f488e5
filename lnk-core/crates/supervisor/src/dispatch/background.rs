//! Bringing the results of background work to the chats that began it, and telling them when it is
//! cut off.

use std::path::PathBuf;
use std::sync::Arc;

use link_plugin::files;
use lnk_agent::config::schedule::QUIET;
use lnk_agent::journal::{Message, Purpose};
use lnk_agent::sync::unblock;
use lnk_agent::{ChatKey, Report};

use super::Dispatcher;
use crate::outbound::is_silent;
use crate::run::{News, Origin, Run, Task};

impl Dispatcher {
    /// From a run's first turn to its end, passes on what its background work has to say.
    pub(super) fn attend_background(self: &Arc<Self>, run: &Run) {
        let Some(mut news) = run.background.take_news() else {
            return;
        };
        let (background, plugin) = (Arc::clone(&run.background), run.plugin.peer.clone());
        let dispatcher = Arc::clone(self);
        self.tasks.spawn(async move {
            loop {
                let news = tokio::select! {
                    biased;
                    news = news.recv() => news,
                    () = background.changed.notified() => None,
                    () = plugin.closed() => break,
                    () = dispatcher.harness.stopping.cancelled() => break,
                };
                let (dispatcher, tasks) = (Arc::clone(&dispatcher), background.tasks(None));
                let done = unblock(move || match news {
                    Some((origin, news)) => dispatcher.pass_on(&origin, news),
                    None => dispatcher.save_tasks(&tasks),
                });
                done.await.unwrap_or_else(warn);
            }
            unblock(move || dispatcher.tell_of_lost_tasks(background.tasks(None))).await;
        });
    }

    /// Tells of the tasks that were running when the last supervisor was killed.
    pub(super) fn recover_tasks(&self) {
        match files::read_json(&self.tasks_file()) {
            Ok(tasks) => self.tell_of_lost_tasks(tasks),
            Err(error) => warn(Report::io(error)),
        }
    }

    fn pass_on(&self, origin: &Origin, news: News) -> Result<(), Report> {
        let chat = origin.destination();
        match news {
            News::Report(text) if is_silent(origin.quiet.as_deref(), &text) => Ok(()),
            News::Report(text) => self.outbound.send_unasked(chat, text.trim(), &[]),
            News::CutOff(name) => self.outbound.send_unasked(chat, &cut_off(&[&name]), &[]),
            // The limit also ends a chain of tasks that each begin the next.
            News::Wake(_) if !self.outbound.has_room_for_unasked() => Ok(()),
            News::Wake(text) => {
                self.outbound.count_unasked("");
                let text = format!(
                    "[Link: news of your background work follows. The user did not write it. Your \
                     answer is sent to them; if there is nothing to tell, answer only {QUIET}.]\n\n{text}"
                );
                let message = Message {
                    source: Some(Message::source_for_task()),
                    reply_to: origin.reply_to.clone(),
                    quiet: origin.quiet.clone(),
                    ..Message::new(origin.chat.clone(), &text)
                };
                self.queue.accept(&message, Purpose::Prompt).map(drop)
            }
        }
    }

    fn tell_of_lost_tasks(&self, mut tasks: Vec<Task>) {
        tasks.sort_by(|a, b| a.chat.cmp(&b.chat));
        for tasks in tasks.chunk_by(|a, b| a.chat == b.chat) {
            let chat: &ChatKey = &tasks[0].chat;
            let names = Vec::from_iter(tasks.iter().map(|task| task.name.as_str()));
            (self.outbound.send(chat, &cut_off(&names), &[])).unwrap_or_else(warn);
        }
        self.save_tasks(&[]).unwrap_or_else(warn);
    }

    fn save_tasks(&self, tasks: &[Task]) -> Result<(), Report> {
        let saved = match tasks {
            [] => files::remove(&self.tasks_file()),
            _ => (self.agent).write(&self.tasks_file(), serde_json::json!(tasks).to_string()),
        };
        saved.map_err(Report::io)
    }

    fn tasks_file(&self) -> PathBuf {
        self.agent.private().join("tasks.json")
    }
}

/// Indented, so that the harness's words stay a block of code.
fn cut_off(names: &[&str]) -> String {
    format!(
        "This background work was cut off before it could report, so ask again if you still want \
         it:\n\n    {}",
        names.join("\n    ")
    )
}

fn warn(error: Report) {
    tracing::warn!("background work: {}", error.message);
}
