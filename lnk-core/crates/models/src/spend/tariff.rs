//! How the calls to a model count against the budget.

use std::sync::Arc;

use lnk_agent::model::{ANY_MODEL, ModelName, Profile, Providers};
use lnk_agent::{Agent, Layout};

use super::prices::Price;
use crate::catalog::Entry;
use crate::model_info::Billing;

#[derive(Debug, Clone, PartialEq)]
pub enum Tariff {
    Free,
    Priced(Arc<Price>),
    /// Capped by tokens instead.
    Unknown,
}

impl Tariff {
    pub fn of(layout: &Layout, agent: &Agent, model: &ModelName) -> Self {
        let billing = Billing::of(agent, model);
        let ModelName::Hosted { provider, id } = model else {
            return Self::local(billing);
        };
        let profile = Providers::load(layout).and_then(|all| all.get(provider));
        profile.map_or(Self::Unknown, |it| Self::hosted(&it, id, billing))
    }

    pub(crate) fn local(billing: Billing) -> Self {
        match billing {
            Billing::Free | Billing::ByName => Self::Free,
            Billing::Unpriced => Self::Unknown,
        }
    }

    /// The user's own price comes before anything that Link has found out.
    pub(crate) fn hosted(profile: &Profile, id: &str, billing: Billing) -> Self {
        let own = profile.prices.get(id).or(profile.prices.get(ANY_MODEL));
        let price = match (own, billing) {
            (Some(own), _) if own.input.0 == 0 && own.output.0 == 0 => return Self::Free,
            (Some(own), _) => Some(Price::from(*own)),
            (None, Billing::Free) => return Self::Free,
            (None, Billing::Unpriced) => None,
            (None, Billing::ByName) => {
                let tiers = Entry::of(profile, id).map(|entry| entry.tiers);
                tiers.filter(|it| !it.is_empty()).map(Price::by_tiers)
            }
        };
        price.map_or(Self::Unknown, |price| Self::Priced(price.into()))
    }
}
