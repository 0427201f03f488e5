//! Where a stray of the fake harness lies. `other` names places that are not its own.

use link_plugin::stray::{Footprint, Role, Sign, Trace};

pub fn footprint(harness: &str) -> Footprint {
    if harness == "fake" {
        return Footprint {
            traces: Trace::each(Role::State, ["~/.fake"], &[Sign::Holds("fake.json".into())]),
            commands: vec!["fake-gateway".into()],
            ..Footprint::default()
        };
    }
    let paths = [
        "~/Documents",
        "~/.other/../Documents",
        "~/*",
        "~/Link",
        "~/Pictures",
    ];
    Footprint {
        former_names: ["link", "pictures"].map(String::from).into(),
        traces: Trace::each(Role::Program, paths, &[Sign::Holds("*".into())]),
        ..Footprint::default()
    }
}
