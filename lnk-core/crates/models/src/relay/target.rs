//! Where a call can go.

use link_plugin::setup::Model;
use lnk_agent::model::ModelName;

use super::upstream::Source;
use crate::spend::Tariff;

/// A model that a harness can use: what it can do, where it runs, and what it costs.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub name: ModelName,
    pub model: Model,
    /// `None` for `echo`.
    pub source: Option<Source>,
    pub tariff: Tariff,
}
