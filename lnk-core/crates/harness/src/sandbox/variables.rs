//! What a sandbox has from the owner: variables, placeholders for secrets, and the certificate
//! authorities to trust.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

use link_plugin::setup::var;
use lnk_agent::activity::Recorder;
use lnk_agent::config::{Config, Secret, VariableName};
use lnk_agent::scratch::Scratch;
use lnk_agent::secrets::SecretValues;
use lnk_agent::{Agent, Layout, Report, Settings};
use lnk_net::egress::Interceptor;
use lnk_net::roots::{Roots, to_pem};

/// Each replaces a program's own roots, so its file must hold them all.
const BUNDLE_VARIABLES: [&str; 4] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
];

/// The default has no variable and no secret, as for a tool or the browser, where a stranger's
/// page or program could use a placeholder.
#[derive(Default)]
pub struct Variables {
    plain: BTreeMap<VariableName, String>,
    secrets: BTreeMap<VariableName, Secret>,
    interception: Option<(Interceptor, Roots)>,
}

/// [`Variables`] as one start of a sandbox needs them.
pub(super) struct Prepared {
    pub env: Vec<(OsString, OsString)>,
    /// Holds the files that `env` names, for as long as it is kept.
    pub folder: Option<Scratch>,
    pub interceptor: Option<Interceptor>,
}

impl Variables {
    /// Those in `config`, for the agent's own sandbox. A secret is used only while `settings`
    /// allow it too.
    pub fn of(
        layout: &Layout,
        agent: &Agent,
        config: &Config,
        settings: &Settings,
        activity: &Recorder,
    ) -> Result<Self, Report> {
        let hosts = Vec::from_iter(config.secrets.values().flat_map(|it| it.hosts.clone()));
        let interception = if hosts.is_empty() {
            None
        } else {
            let (values, roots) = (SecretValues::of(layout, agent)?, Roots::load());
            Some((
                Interceptor::new(hosts, settings.clone(), values, &roots, activity.clone())?,
                roots,
            ))
        };
        Ok(Self {
            plain: config.env.clone(),
            secrets: config.secrets.clone(),
            interception,
        })
    }

    pub(super) fn prepare(self, layout: &Layout) -> io::Result<Prepared> {
        let mut env = BTreeMap::<&str, OsString>::new();
        env.extend(
            self.plain
                .iter()
                .map(|(name, value)| (name.as_str(), value.into())),
        );
        env.extend(
            self.secrets
                .keys()
                .map(|name| (name.as_str(), name.placeholder().into())),
        );

        let (interceptor, roots) = self.interception.unzip();
        // Otherwise each program's own roots will do, and a start need not pay for reading them.
        let roots = roots.or_else(|| Roots::are_customised().then(Roots::load));
        let mut folder = None;
        if let Some(roots) = roots {
            let folder = folder.insert(Scratch::new_in(&layout.agents())?).path();
            let mut give = |variables: &[&'static str], name: &str, text: String| {
                let file = folder.join(name);
                env.extend(variables.iter().map(|it| (*it, file.clone().into())));
                fs_err::write(file, text)
            };
            let links = interceptor.as_ref().map(Interceptor::authority);
            give(
                &BUNDLE_VARIABLES,
                "all.pem",
                to_pem(roots.all().chain(links)),
            )?;
            // Node adds these to its own, and parses them at every start.
            let extra = to_pem(roots.private().chain(links));
            if !extra.is_empty() {
                give(&["NODE_EXTRA_CA_CERTS"], "extra.pem", extra)?;
            }
            if links.is_some() {
                give(
                    &["GIT_CONFIG_SYSTEM"],
                    "gitconfig",
                    git_config(&self.secrets),
                )?;
            }
        }
        if !env.is_empty() {
            let names = Vec::from_iter(env.keys().copied()).join(" ");
            env.insert(var::VARIABLES, names.into());
        }
        Ok(Prepared {
            env: env
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
            folder,
            interceptor,
        })
    }
}

/// Git reads no variable for a password, and sends none until it is challenged. This answers the
/// challenge with a placeholder, unless the address holds a password of its own.
fn git_config(secrets: &BTreeMap<VariableName, Secret>) -> String {
    let mut secrets = Vec::from_iter(secrets);
    // Git takes the first answer for a host, which should be one that can push.
    secrets.sort_by_key(|(_, secret)| (secret.query.is_some(), secret.read_only));
    let mut text = String::new();
    for (name, secret) in secrets {
        for host in &secret.hosts {
            let (port, placeholder) = (host.port(), name.placeholder());
            text.extend(host.names().iter().map(|host| {
                format!(
                    "[credential \"https://{host}:{port}\"]\n\
                     \tusername = x-access-token\n\
                     \thelper = \"!f() {{ echo password={placeholder}; }}; f\"\n"
                )
            }));
        }
    }
    text + "[include]\n\tpath = /etc/gitconfig\n"
}
