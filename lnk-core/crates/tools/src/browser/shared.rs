//! The one browser that all of an agent's chats share. It starts at its first use, and stops when idle.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use lnk_agent::sync::{Shared, unblock};
use lnk_agent::ui::Unattended;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::driver::{BrowserSandbox, Driver};
use super::error::BrowserError;
use super::outcome::Outcome;
use super::step::{Action, Step};
use super::transfers::Transfers;
use crate::web;

/// Long enough for the owner to fetch a code that a site has sent them.
const IDLE_TIME: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_secs(1);
/// How long a close waits for a start that is under way.
const START_TIME: Duration = Duration::from_secs(5);
const MAX_STEPS_AT_ONCE: usize = 8;

pub struct Browser {
    sandbox: BrowserSandbox,
    driver: Mutex<Option<Arc<Driver>>>,
    steps: Arc<Semaphore>,
    used_at: Shared<Instant>,
}

impl Browser {
    pub fn new(sandbox: BrowserSandbox) -> Arc<Self> {
        Arc::new(Self {
            sandbox,
            driver: Mutex::default(),
            steps: Arc::new(Semaphore::new(MAX_STEPS_AT_ONCE)),
            used_at: Shared::new(Instant::now()),
        })
    }

    /// What `link browser` prints. Each `chat` has its own current tab, and an unknown one has none.
    pub async fn run(
        self: &Arc<Self>,
        chat: Option<String>,
        step: Step,
    ) -> Result<String, BrowserError> {
        let permit = Arc::clone(&self.steps).acquire_owned().await;
        let browser = Arc::clone(self);
        // It goes on if the caller hangs up, so that no install or download is lost.
        let taken = tokio::spawn(async move {
            let _permit = permit;
            let printed = browser.take(chat, step).await;
            *browser.used_at.lock() = Instant::now();
            printed
        });
        taken.await.map_err(io::Error::from)?
    }

    pub async fn close(&self) {
        if let Ok(mut slot) = timeout(START_TIME, self.driver.lock()).await
            && let Some(driver) = slot.take()
        {
            driver.stop().await;
        }
    }

    async fn take(
        self: &Arc<Self>,
        chat: Option<String>,
        Step { tab, mut action }: Step,
    ) -> Result<String, BrowserError> {
        if let Action::Open { url, .. } = &mut action {
            *url = web::address(url)?.into();
        }
        let driver = match (self.running().await, &action) {
            (Some(driver), _) => driver,
            (None, Action::Open { .. }) => self.start().await?,
            (None, Action::Tabs) => return Ok(Outcome::default().print(&action)),
            (None, _) => return Err(BrowserError::NoPage),
        };
        if let Action::Upload { files, .. } = &mut action {
            let (transfers, named) = (driver.transfers.clone(), files.clone());
            *files = unblock(move || transfers.stage(&named)).await?;
        }
        let mut request = json!({"chat": chat, "tab": tab, "action": action});
        let screenshot = matches!(action, Action::Screenshot { .. })
            .then(|| format!("{}.png", Transfers::new_name()));
        request["action"]["file"] = json!(screenshot);
        let outcome: Outcome = driver.call("step", request).await?;

        unblock(move || {
            let transfers = &driver.transfers;
            let mut lines =
                Vec::from_iter(outcome.downloads.iter().map(|it| transfers.deliver(it)));
            if let Some(file) = screenshot {
                let path = transfers.deliver_screenshot(&file)?;
                lines.push(format!("Saved {}", path.display()));
            }
            lines.push(outcome.print(&action));
            Ok(lines.join("\n"))
        })
        .await
    }

    async fn running(&self) -> Option<Arc<Driver>> {
        self.driver
            .lock()
            .await
            .clone()
            .filter(|it| it.is_running())
    }

    async fn start(self: &Arc<Self>) -> Result<Arc<Driver>, BrowserError> {
        // An install works on the disk between its waits.
        let (sandbox, runtime) = (self.sandbox.clone(), Handle::current());
        let bundle = unblock(move || runtime.block_on(sandbox.install(&Unattended))).await?;

        let mut slot = self.driver.lock().await;
        if let Some(ended) = slot.take_if(|driver| !driver.is_running()) {
            ended.stop().await;
        }
        if let Some(driver) = &*slot {
            return Ok(Arc::clone(driver));
        }
        let driver = Driver::start(&self.sandbox, &bundle).await?;
        tracing::info!("the browser has started");
        tokio::spawn(Arc::clone(self).watch(Arc::clone(&driver)));
        Ok(Arc::clone(slot.insert(driver)))
    }

    /// Stops `driver` once it is idle, or has access that was taken away: only that ends the
    /// connections that it has open.
    async fn watch(self: Arc<Self>, driver: Arc<Driver>) {
        let mut granted = self.sandbox.settings.current();
        while driver.is_running() && !self.is_idle() {
            sleep(POLL).await;
            let now = self.sandbox.settings.current();
            if granted.grants_more_than(&now) {
                break;
            }
            granted = now;
        }
        let mut slot = self.driver.lock().await;
        if slot.take_if(|it| Arc::ptr_eq(it, &driver)).is_some() {
            driver.stop().await;
        }
        tracing::info!("the browser has stopped");
    }

    fn is_idle(&self) -> bool {
        self.steps.available_permits() == MAX_STEPS_AT_ONCE
            && self.used_at.lock().elapsed() > IDLE_TIME
    }
}
