//! The one watcher of `agent.toml`. A running agent goes by what it publishes, so a file that is
//! missing, half-written or mistaken changes nothing.

use std::sync::Arc;

use super::Agent;
use crate::Report;
use crate::config::{Config, ConfigError, ConfigFile, POLL, Sighting};
use crate::sync::Shared;

/// The settings in force. Clones share one watcher.
#[derive(Clone)]
pub struct Settings(Arc<Watcher>);

struct Watcher {
    file: ConfigFile,
    state: Shared<State>,
}

struct State {
    published: Published,
    seen: Option<Sighting>,
    /// Whether the version that was seen has yet to be read.
    is_pending: bool,
}

/// What came of the last save.
#[derive(Debug, Clone, PartialEq)]
pub struct Published {
    pub config: Arc<Config>,
    /// Why the file is not in force, if it is not.
    pub fault: Option<Report>,
}

impl Settings {
    /// Fails only for an agent that has never had good settings.
    pub fn open(agent: &Agent) -> Result<Self, ConfigError> {
        let file = agent.config_file();
        let config = file.read().or_else(|error| file.last_good().ok_or(error))?;
        let state = State {
            published: Published {
                config: Arc::new(config),
                fault: None,
            },
            seen: None,
            is_pending: true,
        };
        Ok(Self(Arc::new(Watcher {
            file,
            state: Shared::new(state),
        })))
    }

    /// The settings in force. It costs one `stat`, and never waits.
    pub fn current(&self) -> Arc<Config> {
        self.published().config
    }

    pub fn published(&self) -> Published {
        self.0.poll().0
    }

    /// The settings in force, once a save that is under way has ended or has had its time.
    pub async fn settled(&self) -> Arc<Config> {
        const MAX_POLLS: usize = 80;
        for _ in 0..MAX_POLLS {
            match self.0.poll() {
                (published, false) => return published.config,
                (_, true) => tokio::time::sleep(POLL).await,
            }
        }
        self.current()
    }
}

impl Watcher {
    /// Also returns whether a save is under way.
    fn poll(&self) -> (Published, bool) {
        let mut state = self.state.lock();
        let seen = self.file.sighting(state.seen);
        let before = state.seen.replace(seen);
        state.is_pending |= before.is_none_or(|before| before.stamp != seen.stamp);
        if state.is_pending
            && let Some(text) = self.file.settled_text(seen)
        {
            state.is_pending = false;
            match text.and_then(|text| Ok((self.file.parse(&text)?, text))) {
                Ok((config, text)) => {
                    self.file.accept(&text);
                    state.published = Published {
                        config: Arc::new(config),
                        fault: None,
                    };
                }
                Err(error) => state.published.fault = Some(error.into()),
            }
        }
        (state.published.clone(), state.is_pending)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::config::Network;

    const STRICT: &str = "model = \"echo\"\nnetwork = \"none\"\n\n[budget]\ndaily_usd = 0\n";

    fn strict_agent(folder: &tempfile::TempDir) -> (Agent, Settings) {
        let agent = crate::tests::agent_in(folder.path());
        save_long_ago(&agent, STRICT);
        let settings = Settings::open(&agent).unwrap();
        settings.current();
        (agent, settings)
    }

    fn save_long_ago(agent: &Agent, text: &str) {
        let file = agent.config_file();
        fs::write(file.path(), text).unwrap();
        let saved = fs::File::options().write(true).open(file.path()).unwrap();
        saved.set_modified(std::time::UNIX_EPOCH).unwrap();
    }

    #[test]
    fn no_beginning_of_the_file_lifts_a_limit_or_can_be_edited_into_force() {
        let folder = tempfile::tempdir().unwrap();
        let (agent, settings) = strict_agent(&folder);
        let strict = settings.current();
        for end in 0..STRICT.trim_end().len() {
            save_long_ago(&agent, &STRICT[..end]);
            let published = settings.published();
            assert_eq!(published.config, strict, "{end}");
            assert!(published.fault.is_some(), "{end}");
            assert!(
                agent.config_file().set("turn_timeout", "1m").is_err(),
                "{end}"
            );
            assert_eq!(Settings::open(&agent).unwrap().current(), strict, "{end}");
        }
    }

    #[tokio::test]
    async fn a_file_with_few_keys_comes_into_force_once_it_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (agent, settings) = strict_agent(&folder);
        fs::write(agent.config_file().path(), "harness = 'fake'").unwrap();
        assert_eq!(settings.settled().await.network, Network::Public);
        assert_eq!(settings.published().fault, None);
    }

    #[test]
    fn links_own_edit_is_in_force_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let (agent, settings) = strict_agent(&folder);
        agent.config_file().set("network", "ask").unwrap();
        assert_eq!(settings.current().network, Network::Ask);
    }
}
