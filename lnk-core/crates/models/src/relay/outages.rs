//! Which models have failed, and when each is to be tried again. This outlasts a harness's restart.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use lnk_agent::model::ModelName;
use lnk_agent::sync::Shared;

/// It doubles with each failure in a row.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A provider that asks for a longer wait is asked again after this long.
const LONGEST_STATED_PAUSE: Duration = Duration::from_secs(3600);

struct Outage {
    cause: String,
    pause: Duration,
    next_try: Instant,
    /// The model that the owner has been told answers in its place.
    stand_in: Option<ModelName>,
}

#[derive(Default)]
pub struct Outages(Shared<HashMap<ModelName, Outage>>);

impl Outages {
    /// One sentence on why `model` does not answer, if another does in its place.
    pub fn describe(&self, model: &ModelName) -> Option<String> {
        let outages = self.0.lock();
        let Outage {
            cause, stand_in, ..
        } = outages.get(model)?;
        Some(format!(
            "{model} cannot answer ({}), so {} answers in its place. Link goes back to it by itself.",
            cause.trim_end_matches('.'),
            stand_in.as_ref()?
        ))
    }

    /// Whether the model's last call failed.
    pub(super) fn has(&self, model: &ModelName) -> bool {
        self.0.lock().contains_key(model)
    }

    pub(super) fn is_paused(&self, model: &ModelName) -> bool {
        let outages = self.0.lock();
        let outage = outages.get(model);
        outage.is_some_and(|it| Instant::now() < it.next_try)
    }

    pub(super) fn note(&self, model: &ModelName, cause: &str, stated_wait: Option<Duration>) {
        let mut outages = self.0.lock();
        let earlier = outages.remove(model);
        let pause = earlier.as_ref().map_or(FIRST_PAUSE, |it| {
            // Calls that ran side by side count as one.
            let factor = if Instant::now() < it.next_try { 1 } else { 2 };
            LONGEST_PAUSE.min(factor * it.pause)
        });
        let wait = stated_wait.map_or(pause, |it| it.min(LONGEST_STATED_PAUSE));
        let outage = Outage {
            cause: cause.into(),
            pause,
            next_try: Instant::now() + wait,
            stand_in: earlier.and_then(|it| it.stand_in),
        };
        outages.insert(model.clone(), outage);
    }

    pub(super) fn end(&self, model: &ModelName) {
        if self.0.lock().remove(model).is_some() {
            tracing::info!("model: {model} answers again");
        }
    }

    /// Notes that `stand_in` has answered for `model`, and returns what the owner does not know yet.
    pub(super) fn note_stand_in(&self, model: &ModelName, stand_in: &ModelName) -> Option<String> {
        let stand_in = Some(stand_in.clone());
        let told = std::mem::replace(
            &mut self.0.lock().get_mut(model)?.stand_in,
            stand_in.clone(),
        );
        self.describe(model).filter(|_| told != stand_in)
    }
}
