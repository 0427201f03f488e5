//! Starting the record of the agent's activity, with a mask of all its secrets.

use lnk_agent::activity::{Masker, Recorder};
use lnk_agent::secrets::SecretStore;
use lnk_agent::{Agent, Layout, Report, Settings};
use lnk_net::egress::Mask;
use lnk_tools::Secrets;

pub fn start_recorder(
    layout: &Layout,
    agent: &Agent,
    settings: &Settings,
) -> Result<Recorder, Report> {
    let masker = SavedSecrets {
        layout: layout.clone(),
        agent: agent.clone(),
        settings: settings.clone(),
        mask: Mask::new(Vec::new()),
    };
    Recorder::start(agent, masker).map_err(Report::io)
}

/// The harness is given no secret, but it may find one in a file or in a message.
struct SavedSecrets {
    layout: Layout,
    agent: Agent,
    settings: Settings,
    /// Of every secret that has been read. One that is replaced or removed may still be valid.
    mask: Mask,
}

impl Masker for SavedSecrets {
    fn refresh(&mut self) {
        let (layout, agent) = (&self.layout, &self.agent);
        if agent.check_present().is_err() {
            return;
        }
        let store = SecretStore::of(layout, agent);
        let mut secrets = store.map(|it| it.every_secret(layout)).unwrap_or_default();
        for (name, tool) in &self.settings.current().tools {
            let own = Secrets::read(layout, agent, name, tool).unwrap_or_default();
            secrets.extend(own.each().map(Into::into));
        }
        self.mask.add_unnamed(&secrets);
    }

    fn mask(&self, text: &str) -> String {
        self.mask.text(text)
    }
}
