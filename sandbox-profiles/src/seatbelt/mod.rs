//! Turns a request into arguments for macOS's `sandbox-exec`. Pure, so it is tested everywhere.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::grants::{Access, Grants};
use crate::route::Detour;
use crate::wire::Request;

const BASE: &str = include_str!("base.sbpl");
const READ: &str = "file-read* file-map-executable process-exec";
/// Whatever was granted: no set-uid or set-gid file, and no typing into the user's terminal.
const LAST: &str = "(deny file-write-setugid)\n(deny file-ioctl (ioctl-command TIOCSTI))";

pub(crate) fn arguments(request: &Request) -> Vec<OsString> {
    let mut profile = Profile::default();
    for grant in &request.grants.paths {
        let operations = match grant.access {
            Access::Read => READ,
            Access::Write => &format!("{READ} file-write*"),
            Access::Device => "file-read* file-write-data",
        };
        let beneath = profile.filter("subpath", &grant.path);
        profile.allow(operations, &beneath);
        if grant.access == Access::Write {
            profile.allow(
                "network-bind network-inbound",
                &format!("(local unix-socket {beneath})"),
            );
            profile.allow(
                "network-outbound",
                &format!("(remote unix-socket {beneath})"),
            );
        }
    }
    for path in waypoints(&request.grants) {
        let itself = profile.filter("literal", path);
        profile.allow("file-read-metadata", &itself);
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
    /// Makes `path` a parameter, and returns the filter of this kind on it.
    fn filter(&mut self, kind: &str, path: &Path) -> String {
        let name = format!("PATH_{}", self.definitions.len());
        let mut definition = OsString::from(format!("-D{name}="));
        definition.push(path);
        self.definitions.push(definition);
        format!(r#"({kind} (param "{name}"))"#)
    }

    fn allow(&mut self, operations: &str, filter: &str) {
        self.rules.push(format!("(allow {operations} {filter})"));
    }

    fn allow_port(&mut self, operations: &str, end: &str, port: u16) {
        self.allow(operations, &format!(r#"({end} ip "localhost:{port}")"#));
    }

    fn into_arguments(self) -> Vec<OsString> {
        let text = format!("{BASE}{}\n{LAST}", self.rules.join("\n"));
        [vec!["-p".into(), text.into()], self.definitions].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tier;
    use crate::grants::Grant;
    use crate::tier::Mode;

    /// The last rule that matches decides.
    #[test]
    fn process_information_is_denied_by_name_and_then_allowed_inside() {
        let rules = BASE.lines().filter(|line| line.contains(" process-info"));
        assert_eq!(
            Vec::from_iter(rules),
            [
                "(deny process-info*)",
                "(allow process-info* (target same-sandbox))"
            ]
        );
    }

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
                brokered: false,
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
            proxy: None,
            ceilings: None,
            invocation: None,
        };

        let lines = arguments(&request).join("\n".as_ref());

        insta::assert_snapshot!(lines.to_str().unwrap().replace(BASE, "<base.sbpl>\n"));
    }
}
