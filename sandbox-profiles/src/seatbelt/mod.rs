//! Turns a request into arguments for macOS's `sandbox-exec`. Pure, so it is tested everywhere.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::grants::{Access, Grants};
use crate::route::Detour;
use crate::wire::Request;

const BASE: &str = include_str!("base.sbpl");
const READ: &str = "file-read* file-map-executable process-exec";

pub(crate) fn arguments(request: &Request) -> Vec<OsString> {
    let mut profile = Profile::default();
    for grant in &request.grants.paths {
        let operations = match grant.access {
            Access::Read => READ,
            Access::Write => &format!("{READ} file-write*"),
            Access::Device => "file-read* file-write-data",
        };
        profile.allow_path(operations, "subpath", &grant.path);
    }
    for path in waypoints(&request.grants) {
        profile.allow_path("file-read-metadata", "literal", path);
    }
    for &port in &request.own_ports {
        profile.allow_port("network-bind network-inbound", "local", port);
    }
    // An outbound rule on the local address would match every connection.
    for &port in request.own_ports.iter().chain(&request.service_ports) {
        profile.allow_port("network-outbound", "remote", port);
    }
    profile.into_arguments()
}

/// The folders and links that a program passes on its way to a grant.
fn waypoints(grants: &Grants) -> BTreeSet<&Path> {
    let parents = grants.paths.iter().filter_map(|grant| grant.path.parent());
    let detours = grants.detours.iter().map(|detour| match detour {
        Detour::Folder(path) | Detour::Link { path, .. } => path.as_path(),
    });
    parents.chain(detours).flat_map(Path::ancestors).collect()
}

#[derive(Default)]
struct Profile {
    rules: Vec<String>,
    definitions: Vec<OsString>,
}

impl Profile {
    fn allow_path(&mut self, operations: &str, filter: &str, path: &Path) {
        let name = format!("PATH_{}", self.definitions.len());
        let rule = format!(r#"(allow {operations} ({filter} (param "{name}")))"#);
        self.rules.push(rule);
        let mut definition = OsString::from(format!("-D{name}="));
        definition.push(path);
        self.definitions.push(definition);
    }

    fn allow_port(&mut self, operations: &str, end: &str, port: u16) {
        let rule = format!(r#"(allow {operations} ({end} ip "localhost:{port}"))"#);
        self.rules.push(rule);
    }

    fn into_arguments(self) -> Vec<OsString> {
        let text = format!("{BASE}{}", self.rules.join("\n"));
        [vec!["-p".into(), text.into()], self.definitions].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tier;
    use crate::grants::Grant;
    use crate::tier::Mode;

    #[test]
    fn paths_are_parameters_and_ports_are_loopback() {
        let paths = [
            ("/usr", Access::Read),
            ("/Users/zoë/a \") (allow default", Access::Write),
            ("/private/tmp/locks", Access::Write),
        ];
        let tmp = Detour::Link {
            path: "/tmp".into(),
            target: "private/tmp".into(),
        };
        let request = Request {
            mode: Mode {
                tier: Tier::Seatbelt,
                abi: 0,
            },
            grants: Grants {
                paths: BTreeSet::from(paths.map(|(path, access)| Grant {
                    path: path.into(),
                    access,
                })),
                detours: BTreeSet::from([tmp]),
            },
            own_ports: vec![4000],
            service_ports: vec![5000],
            invocation: None,
        };

        let lines = arguments(&request).join("\n".as_ref());

        insta::assert_snapshot!(lines.to_str().unwrap().replace(BASE, "<base.sbpl>\n"));
    }
}
