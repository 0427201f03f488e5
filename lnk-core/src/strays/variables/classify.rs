//! Telling a secret from a plain variable, and finding a secret's hosts.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use lnk_agent::config::{Secret, SecretHost};
use regex::Regex;
use url::{Position, Url};

use crate::strays::secrets::masked;

const GITHUB: &[&str] = &["api.github.com", "github.com", "uploads.github.com"];
/// Services that take their key in a header. A model's key is left out, as the relay holds those.
const KNOWN: [(&str, &[&str]); 18] = [
    ("AIRTABLE_API_KEY", &["api.airtable.com"]),
    ("BRAVE_API_KEY", &["api.search.brave.com"]),
    ("CLOUDFLARE_API_TOKEN", &["api.cloudflare.com"]),
    ("DEEPGRAM_API_KEY", &["api.deepgram.com"]),
    ("ELEVENLABS_API_KEY", &["api.elevenlabs.io"]),
    ("EXA_API_KEY", &["api.exa.ai"]),
    ("FIRECRAWL_API_KEY", &["api.firecrawl.dev"]),
    ("GH_TOKEN", GITHUB),
    ("GITHUB_PERSONAL_ACCESS_TOKEN", GITHUB),
    ("GITHUB_TOKEN", GITHUB),
    ("GITLAB_TOKEN", &["gitlab.com"]),
    ("GOOGLE_PLACES_API_KEY", &["places.googleapis.com"]),
    ("LINEAR_API_KEY", &["api.linear.app"]),
    ("NOTION_API_KEY", &["api.notion.com"]),
    ("NOTION_API_TOKEN", &["api.notion.com"]),
    ("NOTION_TOKEN", &["api.notion.com"]),
    ("TAVILY_API_KEY", &["api.tavily.com"]),
    ("TODOIST_API_TOKEN", &["api.todoist.com"]),
];
/// How the variable with a service's address ends, as `NETBOX_URL` does beside `NETBOX_TOKEN`.
const ADDRESS_ENDINGS: [&str; 6] = ["API_URL", "BASE_URL", "URL", "ENDPOINT", "HOST", "SERVER"];

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        "(?i)KEY|TOKEN|SECRET|PASS|CREDENTIAL|COOKIE|WEBHOOK|(^|_)(AUTH|DSN|PAT|PIN|PWD?)(_|$)",
    )
    .expect("the pattern is valid")
});
/// A password in an address, or a long run of letters and digits.
static SECRET_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"://[^/\s]*@|(?i)(key|token|secret|password|pwd)=|[A-Za-z0-9+]{20}")
        .expect("the pattern is valid")
});

/// In doubt it says yes, since the agent can read a plain variable.
pub fn is_secret(name: &str, value: &str) -> bool {
    SECRET_NAME.is_match(name) || SECRET_VALUE.is_match(value) || masked(value).is_some()
}

/// Where the secret `name` belongs, if its neighbours in the file or its name tell.
pub fn destination(name: &str, all: &BTreeMap<String, String>) -> Option<Secret> {
    let mut prefixes = name.rmatch_indices('_').map(|(end, _)| &name[..end]);
    let address = prefixes.find_map(|prefix| {
        let mut endings = ADDRESS_ENDINGS.into_iter();
        endings.find_map(|ending| all.get(&format!("{prefix}_{ending}")))
    });
    let hosts = match address {
        Some(address) => vec![https_host(address)?],
        None => {
            let (_, hosts) = KNOWN.into_iter().find(|(known, _)| *known == name)?;
            hosts.iter().filter_map(|host| host.parse().ok()).collect()
        }
    };
    Some(Secret::new(hosts))
}

/// A bare host could be that of a mail server or a database, which no placeholder works for.
fn https_host(address: &str) -> Option<SecretHost> {
    let url = Url::parse(address)
        .ok()
        .filter(|url| url.scheme() == "https")?;
    url[Position::BeforeHost..Position::AfterPort].parse().ok()
}
