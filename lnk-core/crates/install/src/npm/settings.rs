//! The user's npm settings that say how to reach a registry.
//!
//! They are picked by name. Dozens of the others change what gets installed, or run code.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::InstallError;
use crate::user_env::{UserEnv, read_settings};

const NETWORK_KEYS: [&str; 12] = [
    "ca",
    "ca[]",
    "cafile",
    "cert",
    "https-proxy",
    "key",
    "local-address",
    "maxsockets",
    "noproxy",
    "proxy",
    "registry",
    "strict-ssl",
];

/// Left alone, npm waits over a minute before it admits that there is no network.
const DEFAULTS: &str = "fetch-retry-mintimeout=1000\nfetch-retry-maxtimeout=5000\n";

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(\w+)\??\}").expect("the pattern is valid"));

/// The network settings of the user's files, as the text of one `.npmrc`.
pub(super) fn npmrc(user: &UserEnv) -> Result<String, InstallError> {
    let named_by = |name: &str| user.path(name).or_else(|| user.path(&name.to_uppercase()));
    let global = named_by("npm_config_globalconfig");
    let own = named_by("npm_config_userconfig").or_else(|| user.in_home(".npmrc"));

    let mut npmrc = DEFAULTS.to_owned();
    for path in global.iter().chain(&own) {
        npmrc.extend(network_lines(&read_settings(path)?, user));
    }
    Ok(npmrc)
}

pub(super) fn is_network_variable(name: &str) -> bool {
    let key = name.to_lowercase().replace('_', "-");
    key.strip_prefix("npm-config-").is_some_and(is_network_key)
}

fn is_network_key(key: &str) -> bool {
    let is_credential = key.starts_with("//");
    let is_scoped_registry = key.starts_with('@') && key.ends_with(":registry");
    is_credential || is_scoped_registry || key.starts_with("fetch-") || NETWORK_KEYS.contains(&key)
}

fn network_lines(npmrc: &str, user: &UserEnv) -> impl Iterator<Item = String> {
    npmrc
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key.trim(), value.trim()))
        .filter(|(key, _)| is_network_key(key))
        .map(|(key, value)| format!("{}={}\n", expand(key, user), expand(value, user)))
}

/// Fills in `~/` and `${NAME}`, since npm will have neither the user's home nor their variables.
fn expand(text: &str, user: &UserEnv) -> String {
    let text = match text.strip_prefix("~/") {
        Some(rest) => format!("${{HOME}}/{rest}"),
        None => text.to_owned(),
    };
    let value_of = |found: &Captures| user.text(&found[1]).unwrap_or_default();
    VARIABLE.replace_all(&text, value_of).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_way_to_a_mirror_and_nothing_else() {
        let user = UserEnv::from_iter([("HOME", "/home/ana"), ("TOKEN", "t0ken")]);
        let npmrc = "registry = https://mirror.test/\n\
                     omit=optional\n\
                     ignore-scripts=false\n\
                     global=true\n\
                     ; proxy=http://old.test\n\
                     cafile=~/ca.pem\n\
                     //mirror.test/:_authToken=${TOKEN}\n";

        assert_eq!(
            String::from_iter(network_lines(npmrc, &user)),
            "registry=https://mirror.test/\n\
             cafile=/home/ana/ca.pem\n\
             //mirror.test/:_authToken=t0ken\n"
        );
    }

    #[test]
    fn passes_on_network_variables_only() {
        assert!(is_network_variable("npm_config_registry"));
        assert!(is_network_variable("NPM_CONFIG_HTTPS_PROXY"));
        for name in ["npm_config_omit", "NODE_ENV", "NODE_OPTIONS", "REGISTRY"] {
            assert!(!is_network_variable(name), "{name}");
        }
    }
}
