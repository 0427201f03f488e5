//! Which secret a request gets, and what the log and the activity are told of that.

use std::sync::Arc;

use hyper::http::request::Parts;
use lnk_agent::Settings;
use lnk_agent::activity::Recorder;
use lnk_agent::config::{QueryParameter, Secret, SecretHost, VariableName};
use lnk_agent::secrets::SecretValues;
use lnk_agent::sync::Shared;
use secrecy::{ExposeSecret, SecretString};

use super::error::Refusal;
use super::mask::Mask;
use super::request;
use crate::egress::log::Log;
use crate::egress::target::Target;

pub struct Keyring {
    settings: Settings,
    values: SecretValues,
    /// Of every value that has been read. One that is replaced or removed may still be valid.
    mask: Shared<Arc<Mask>>,
    activity: Recorder,
    pub log: Log,
}

impl Keyring {
    pub fn new(settings: Settings, values: SecretValues, activity: Recorder) -> Self {
        Self {
            settings,
            values,
            mask: Shared::new(Arc::new(Mask::new(Vec::new()))),
            activity,
            log: Log::default(),
        }
    }

    /// Puts into `request` the secrets that it asks for and may have, and returns the mask for its
    /// answer. The settings and the values are read each time, so a change holds at once.
    pub fn fill(&self, request: &mut Parts, target: &Target) -> Result<Arc<Mask>, Refusal> {
        request::check_host(request, target)?;
        let (config, mut used) = (self.settings.current(), Vec::new());
        for (name, secret) in &config.secrets {
            if !is_for(secret, target) {
                self.note_elsewhere(request, target, name, secret);
            } else if self.fill_one(request, target, name, secret)? {
                used.push(name);
            }
        }
        for name in used {
            self.record_use(name, target);
        }
        Ok(Arc::clone(&self.mask.lock()))
    }

    /// Every use of a secret passes here.
    fn record_use(&self, name: &VariableName, target: &Target) {
        self.activity
            .used_secret(name.as_str(), &target.to_string());
        self.log
            .once(format!("used the secret {name} for {target}"));
    }

    /// Returns whether the request asked for it.
    fn fill_one(
        &self,
        request: &mut Parts,
        target: &Target,
        name: &VariableName,
        secret: &Secret,
    ) -> Result<bool, Refusal> {
        // Read even if it is not asked for, since the server may echo it from an earlier request.
        let value = self.value(name, secret);
        let (placeholder, mut named) = (name.placeholder(), None);
        for parameter in request::parameters_with(request, &placeholder) {
            match parameter.parse::<QueryParameter>().ok() {
                query if query == secret.query => named = query,
                query => {
                    let wider = Secret {
                        query,
                        ..secret.clone()
                    };
                    let place = format!("in the query for {target}");
                    self.note_withheld(name, &place, &wider);
                }
            }
        }
        if named.is_none() && !request::is_in_headers(request, &placeholder) {
            return Ok(false);
        }
        if secret.read_only && !request::only_reads(request) {
            let wider = Secret {
                read_only: false,
                ..secret.clone()
            };
            return Err(Refusal::ReadOnly {
                name: name.clone(),
                method: request.method.clone(),
                command: wider.command(name),
            });
        }
        let value = value?;
        let value = value.expose_secret();
        request::replace_in_headers(request, &placeholder, value);
        if let Some(parameter) = named {
            request::replace_in_query(request, parameter.as_str(), &placeholder, value)?;
        }
        Ok(true)
    }

    /// Also has the value masked from now on.
    fn value(&self, name: &VariableName, secret: &Secret) -> Result<SecretString, Refusal> {
        let saved = self.values.read(name)?;
        if let Some(saved) = &saved {
            let mut mask = self.mask.lock();
            if let Some(wider) = mask.with(name, &saved.value) {
                *mask = Arc::new(wider);
            }
        }
        let allowed = saved.filter(|saved| saved.given_for.covers(secret));
        allowed.map(|it| it.value).ok_or_else(|| Refusal::NoValue {
            name: name.clone(),
            command: secret.command(name),
        })
    }

    pub fn note_tunnel(&self, target: &Target) {
        if let Ok(host) = target.to_string().parse::<SecretHost>() {
            self.log.once(format!(
                "{target} gets no secret; if it should, add `--host {host}` to that secret's \
                 `lnk agent secret add`"
            ));
        }
    }

    pub fn note_plain(&self, request: &Parts, target: &Target) {
        let host = target.host();
        for (name, secret) in &self.settings.current().secrets {
            let mut own = secret.hosts.iter();
            if !holds(request, name) {
                continue;
            } else if own.any(|own| own.matches(&host, own.port())) {
                self.log.once(format!(
                    "sent only the placeholder of {name} to {target}, as a secret goes only over HTTPS"
                ));
            } else if let Ok(host) = host.parse() {
                let place = format!("over plain HTTP to {target}, which would need HTTPS too");
                self.note_withheld(name, &place, &with_host(secret, host));
            }
        }
    }

    fn note_elsewhere(
        &self,
        request: &Parts,
        target: &Target,
        name: &VariableName,
        secret: &Secret,
    ) {
        if holds(request, name)
            && let Ok(host) = target.to_string().parse()
        {
            self.note_withheld(name, &format!("to {target}"), &with_host(secret, host));
        }
    }

    fn note_withheld(&self, name: &VariableName, place: &str, wider: &Secret) {
        self.log.once(format!(
            "sent only the placeholder of {name} {place}; `{}` would allow the secret",
            wider.command(name)
        ));
    }
}

fn is_for(secret: &Secret, target: &Target) -> bool {
    let host = target.host();
    secret.hosts.iter().any(|it| it.matches(&host, target.port))
}

fn holds(request: &Parts, name: &VariableName) -> bool {
    let placeholder = name.placeholder();
    request::is_in_headers(request, &placeholder)
        || !request::parameters_with(request, &placeholder).is_empty()
}

fn with_host(secret: &Secret, host: SecretHost) -> Secret {
    let mut wider = secret.clone();
    wider.hosts.push(host);
    wider
}
