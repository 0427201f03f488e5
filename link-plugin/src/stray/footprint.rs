//! What an install outside Link leaves behind, as data in the manifest.

use serde::{Deserialize, Serialize};

use crate::asp::RelativeName;

/// A shorter name is part of too many others.
const MIN_NAME_BYTES: usize = 4;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Footprint {
    /// Other names that the harness has gone by. Link points out what it found only by one.
    pub former_names: Vec<String>,
    /// Of the state folders that are found, the first is the one to adopt.
    pub traces: Vec<Trace>,
    /// How its command lines begin, options aside: the program's file name, then any arguments.
    /// `*` stands for any text.
    pub commands: Vec<String>,
    /// The variables that send a process to a state folder other than the usual one.
    pub state_variables: Vec<String>,
    /// The variables in a `.env` that set up the harness itself, which an agent does not adopt. `*`
    /// stands for any text.
    pub setting_variables: Vec<String>,
    /// The programs and caches in a state folder, which a delete destroys; it saves the rest. `*`
    /// stands for any text within a name.
    pub disposable: Vec<String>,
    /// The files in a state folder that hold keys, which a delete sets apart. `*` stands for any text.
    pub secrets: Vec<String>,
}

/// One place to look.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trace {
    pub role: Role,
    /// Begins with `~/` or `/`. `*` stands for any text within a name, and `{uid}` for the user's id.
    pub path: String,
    /// Any one of these shows that what lies there is the harness's.
    #[serde(default)]
    pub signs: Vec<Sign>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// A systemd `.service` or a launchd `.plist`.
    Service,
    /// A folder that `_lnk/stray/read` can read.
    State,
    Program,
    /// Logs, locks and the like. Only one under `/tmp` may do without a sign.
    Leftover,
    /// Something of the user's that refers to the harness. Link names it and never changes it.
    Related,
}

/// Texts are compared in any case, and `{home}` in one stands for the user's home folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sign {
    /// It is a folder that holds this, in which `*` stands for any text within a name.
    Holds(String),
    /// It is a file with this text in it.
    Mentions(String),
    /// It is a folder that holds a file with this text in it.
    HoldsMention { file: String, text: String },
    /// It is a link whose target has this text in it.
    LinksTo(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTrace {
    #[error("it is not a plain path that begins with `~/` or `/`")]
    NotPlain,
    #[error("it does not bear the harness's name")]
    Unnamed,
    #[error("it gives no sign to know the harness's files by")]
    NoSign,
}

impl Footprint {
    /// The harness's name or former name that `text` bears.
    pub fn name_in<'a>(&'a self, harness: &'a str, text: &str) -> Option<&'a str> {
        let text = text.to_lowercase();
        let former = self.former_names.iter().map(String::as_str);
        std::iter::once(harness)
            .chain(former)
            .find(|name| name.len() >= MIN_NAME_BYTES && text.contains(&name.to_lowercase()))
    }

    /// Checks that `trace` keeps to the harness's own files, and returns the name that it bears.
    pub fn check<'a>(&'a self, harness: &'a str, trace: &Trace) -> Result<&'a str, BadTrace> {
        let inner = trace.signs.iter().filter_map(|sign| match sign {
            Sign::Holds(file) | Sign::HoldsMention { file, .. } => Some(file.as_str()),
            Sign::Mentions(_) | Sign::LinksTo(_) => None,
        });
        let path = trace.path.strip_prefix("~/");
        let path = path.or_else(|| trace.path.strip_prefix('/'));
        if !inner.chain([path.unwrap_or_default()]).all(is_plain) {
            return Err(BadTrace::NotPlain);
        }
        match (trace.role, &trace.signs[..]) {
            (Role::Related, _) => return Ok(harness),
            (Role::Leftover, []) if path.is_some_and(is_one_tmp_folder) => {}
            (_, []) => return Err(BadTrace::NoSign),
            // A link into the harness's folder is the harness's, whatever it is called.
            (_, [Sign::LinksTo(target)]) if let Some(name) = self.name_in(harness, target) => {
                return Ok(name);
            }
            _ => {}
        }
        self.name_in(harness, &trace.path).ok_or(BadTrace::Unnamed)
    }
}

impl Trace {
    /// The same role and signs, at each of `paths`.
    pub fn each(
        role: Role,
        paths: impl IntoIterator<Item = impl Into<String>>,
        signs: &[Sign],
    ) -> Vec<Self> {
        let trace = |path: String| Self {
            role,
            path,
            signs: signs.into(),
        };
        paths.into_iter().map(Into::into).map(trace).collect()
    }
}

fn is_plain(path: &str) -> bool {
    RelativeName::new(path).is_ok() && !path.contains(['?', '[']) && !path.contains("**")
}

fn is_one_tmp_folder(path: &str) -> bool {
    path.strip_prefix("tmp/")
        .is_some_and(|name| !name.contains(['/', '*']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_keeps_to_the_harnesss_own_files() {
        let footprint = Footprint {
            former_names: vec!["oldname".into(), "s".into(), String::new()],
            ..Footprint::default()
        };
        let check = |role, path: &str, signs: &[Sign]| {
            footprint.check("example", &Trace::each(role, [path], signs)[0])
        };
        let sign = [Sign::Holds("settings.json".into())];
        for (path, verdict) in [
            ("~/.example-*", Ok("example")),
            ("/Applications/Example.app", Ok("example")),
            ("~/.oldname", Ok("oldname")),
            ("~/.ssh", Err(BadTrace::Unnamed)),
            ("~/*", Err(BadTrace::Unnamed)),
            ("~/.example/../.ssh", Err(BadTrace::NotPlain)),
            ("~/[example.]ssh", Err(BadTrace::NotPlain)),
            ("~/**/example", Err(BadTrace::NotPlain)),
            (".example", Err(BadTrace::NotPlain)),
            ("~/", Err(BadTrace::NotPlain)),
            ("/", Err(BadTrace::NotPlain)),
        ] {
            assert_eq!(check(Role::State, path, &sign), verdict, "{path}");
        }
        let outside = [Sign::Holds("../.ssh".into())];
        assert_eq!(
            check(Role::State, "~/.example", &outside),
            Err(BadTrace::NotPlain)
        );
        assert_eq!(
            check(Role::Leftover, "~/example", &[]),
            Err(BadTrace::NoSign)
        );
        assert_eq!(
            check(Role::Leftover, "/tmp/example-{uid}", &[]),
            Ok("example")
        );
        let link =
            |target: &str| check(Role::Program, "~/bin/node", &[Sign::LinksTo(target.into())]);
        assert_eq!(
            (link(".example/"), link("/")),
            (Ok("example"), Err(BadTrace::Unnamed))
        );
    }
}
