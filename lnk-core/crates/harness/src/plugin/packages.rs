//! Holding a stranger's locks to registry packages, before a package manager reads them.
//!
//! It does that outside the sandbox, and would build a dependency from Git, a folder or an
//! address, which runs that dependency's code even with scripts off.

use std::sync::LazyLock;

use link_plugin::manifest::Packages;
use regex::Regex;
use serde_json::Value;

const NPM_NAME: &str = r"(@[\w-][\w.-]*/)?[\w-][\w.-]*";
const NPM_RANGE: &str = r"([\w^~<>=* ][\w^~<>=* |.+-]*)?";
static NAME: LazyLock<Regex> = LazyLock::new(|| whole(NPM_NAME));
/// A range or a tag, perhaps of an alias.
static SPEC: LazyLock<Regex> = LazyLock::new(|| whole(&format!("(npm:{NPM_NAME}@)?{NPM_RANGE}")));
/// To npm, these make a file of what looks like a tag.
static TARBALL: LazyLock<Regex> = LazyLock::new(|| whole(r"(?i).*\.(tgz|tar|tar.gz) *"));
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| whole(r#"[\w .,;:=!+<>~*'"()\[\]\\-]*"#));

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).expect("the pattern is valid")
}

/// The error is the part that could lead elsewhere. The installer then demands the hashes.
pub fn keep_to_registry(packages: &mut Packages) -> Result<(), String> {
    match packages {
        Packages::Npm { package_json, lock } => {
            let parse = |text| serde_json::from_str::<Value>(text).map_err(|e| e.to_string());
            let (project, lock) = (parse(package_json)?, parse(lock)?);
            // An older lock has a second list, which npm can fall back on.
            if lock["lockfileVersion"] != 3 || lock.get("dependencies").is_some() {
                return Err("a lockfileVersion other than 3".into());
            }
            let mut locked = members(&lock["packages"]).map(|(_, package)| package);
            check_npm(&project).and_then(|()| locked.try_for_each(check_npm))
        }
        Packages::Python { requirements } => {
            // pip finds line ends, continuations and even the file's encoding inside comments.
            let lines = requirements.lines();
            let lines = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with('#')));
            if let Some(line) = lines.iter().find(|line| !REQUIREMENT.is_match(line)) {
                return Err((*line).into());
            }
            *requirements = lines.join("\n");
            Ok(())
        }
    }
}

fn check_npm(package: &Value) -> Result<(), String> {
    for (field, value) in members(package) {
        let is_plain = match field.as_str() {
            "name" => value.as_str().is_some_and(|name| NAME.is_match(name)),
            "version" | "overrides" => is_registry_spec(value),
            "dependencies"
            | "devDependencies"
            | "optionalDependencies"
            | "peerDependencies"
            | "acceptDependencies" => value.is_object() && is_registry_spec(value),
            // A shrinkwrap is a further lock, inside a package.
            "hasShrinkwrap" | "link" | "workspaces" => false,
            _ => true,
        };
        if !is_plain {
            return Err(format!("{field}: {value}"));
        }
    }
    Ok(())
}

/// One spec, or a table of them by name.
fn is_registry_spec(value: &Value) -> bool {
    match value {
        Value::String(spec) => SPEC.is_match(spec) && !TARBALL.is_match(spec),
        Value::Object(specs) => specs
            .iter()
            .all(|(name, spec)| NAME.is_match(name) && is_registry_spec(spec)),
        _ => false,
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn npm(project: &Value, package: &Value) -> Result<(), String> {
        let lock = json!({"lockfileVersion": 3, "packages": {"node_modules/a": package}});
        keep_to_registry(&mut Packages::Npm {
            package_json: project.to_string(),
            lock: lock.to_string(),
        })
    }

    #[test]
    fn npm_is_sent_only_to_the_registry() {
        let needing = |spec: &str| json!({"dependencies": {"@scope/b": spec}});
        let plain = json!({"name": "a", "version": "1.0.0-rc.1"});
        for spec in ["", "*", "^1.2 || >=3.0.0-0 <4", "latest", "npm:@s/c@~1"] {
            assert_eq!(npm(&needing(spec), &plain), Ok(()), "{spec}");
        }
        let elsewhere = [
            "owner/repo",
            "github:o/r",
            "file:b",
            "..",
            "b.tgz",
            "npm:c@file:b",
        ];
        for unfit in elsewhere.map(needing).into_iter().chain([
            json!({"version": "file:../b"}),
            json!({"name": "../b"}),
            json!({"overrides": {"b": {"c": "owner/repo"}}}),
            json!({"workspaces": ["../b"]}),
            json!({"hasShrinkwrap": true}),
        ]) {
            assert!(npm(&unfit, &plain).is_err(), "{unfit}");
            assert!(npm(&plain, &unfit).is_err(), "{unfit}");
        }
    }

    #[test]
    fn requirements_hide_nothing_from_the_installers_check() {
        let kept = |text: &str| {
            let requirements = text.into();
            let mut packages = Packages::Python { requirements };
            keep_to_registry(&mut packages).map(|()| json!(packages)["python"].take())
        };
        let pinned = "a[b]==1.0 ; os_name != 'nt' \\\n    --hash=sha256:0";
        assert_eq!(
            kept(&format!("# coding: utf-7\r-e .\n  # via \\\n{pinned}")),
            Ok(json!({"requirements": pinned}))
        );
        for unfit in ["a==1 ; x\rb", "a==1 ; x # \\", "a @ file:///a"] {
            assert!(kept(unfit).is_err(), "{unfit}");
        }
    }
}
