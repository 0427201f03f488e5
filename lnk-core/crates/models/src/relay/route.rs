//! The ways from one harness to its models.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use link_plugin::setup::Model;
use lnk_agent::Report;
use lnk_agent::model::ModelName;
use lnk_agent::sync::Shared;

use super::omit::Omitted;
use super::outages::Outages;
use super::policy::CallPolicy;
use super::target::Target;
use super::upstream::Upstream;

pub type Finder =
    Box<dyn Fn(ModelName) -> BoxFuture<'static, Result<Target, Report>> + Send + Sync>;

/// The way to one model. Each has its own key, prices and record of what it refuses.
pub(super) struct Route {
    pub target: Target,
    pub upstream: Arc<Upstream>,
    pub policy: CallPolicy,
    pub omitted: Omitted,
}

impl Route {
    /// `None` for `echo`.
    fn to(target: Target, policy: &CallPolicy) -> Result<Option<Arc<Self>>, Report> {
        let Some(source) = target.source.clone() else {
            return Ok(None);
        };
        Ok(Some(Arc::new(Self {
            upstream: Arc::new(Upstream::new(source)?),
            policy: policy.for_target(&target),
            omitted: Omitted::default(),
            target,
        })))
    }
}

pub struct Routes {
    /// The model that the harness was started on.
    pub(super) own: ModelName,
    pub(super) outages: Arc<Outages>,
    to_own: Option<Arc<Route>>,
    /// Each is made when it is first needed, so a fallback costs nothing until then.
    to_others: Shared<HashMap<ModelName, Arc<Route>>>,
    finder: Finder,
}

impl Routes {
    pub fn new(
        own: Target,
        policy: &CallPolicy,
        finder: Finder,
        outages: &Arc<Outages>,
    ) -> Result<Self, Report> {
        Ok(Self {
            own: own.name.clone(),
            outages: Arc::clone(outages),
            to_own: Route::to(own, policy)?,
            to_others: Shared::default(),
            finder,
        })
    }

    /// The way to `name` for a harness that was told of `harness_model`. `None` for `echo`.
    pub(super) async fn to(
        &self,
        name: &ModelName,
        harness_model: &Model,
        policy: &CallPolicy,
    ) -> Result<Option<Arc<Route>>, Report> {
        if *name == self.own {
            return Ok(self.to_own.clone());
        }
        let known = self.to_others.lock().get(name).cloned();
        // To find a local model is to load it. A hosted one's key or price may have changed.
        if known.is_some() && name.provider().is_none() && !self.outages.has(name) {
            return Ok(known);
        }
        let mut target = (self.finder)(name.clone()).await?;
        target.model.dialect = harness_model.dialect;
        if known.as_ref().is_some_and(|route| route.target == target) {
            return Ok(known);
        }
        let route = Route::to(target, policy)?;
        let entry = route.clone().map(|route| (name.clone(), route));
        self.to_others.lock().extend(entry);
        Ok(route)
    }
}
