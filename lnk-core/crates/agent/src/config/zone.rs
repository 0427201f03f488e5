//! The `timezone` setting.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// A zone of the IANA database, written as its name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(pub TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let zone = TimeZone::get(&name).ok();
        let named = zone.filter(|zone| zone.iana_name().is_some()).map(Self);
        named.ok_or_else(|| format!("{name:?} is not a time zone such as Europe/Berlin"))
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.0.iana_name().unwrap_or_default().into()
    }
}
