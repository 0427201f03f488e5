//! Whether the agent has what each of its skills needs.

use std::io;
use std::path::{Path, PathBuf};

use lnk_agent::config::{Config, Program};
use lnk_agent::{Agent, Layout};
use lnk_harness::plugin::{Harness, PluginError};
use lnk_harness::programs::whole_search_path;
use lnk_harness::skill::Skill;
use serde::Serialize;

use super::contents::Contents;
use super::needs::Needs;
use super::pins::{self, Pin};
use crate::programs::folder::is_program;

#[derive(Debug, Serialize)]
pub struct Listed {
    pub name: String,
    /// The title of the harness that it comes with.
    pub bundled_with: Option<String>,
    /// `None` unless it was added from a source.
    pub pin: Option<Pin>,
    /// Whether its files differ from those that were pinned.
    pub edited: bool,
    pub ready: bool,
    /// Why it is not ready, whatever the agent has.
    pub fault: Option<String>,
    pub needs: Needs,
    pub lacks: Needs,
    /// The packages that have the programs that it lacks, as far as any is known.
    pub install: Vec<Program>,
}

impl Listed {
    /// `ready`, or what keeps it from that.
    pub fn state(&self) -> String {
        match &self.fault {
            Some(fault) => fault.clone(),
            None if self.ready => "ready".into(),
            None => format!("needs {}", self.lacks),
        }
    }
}

/// What one agent has, on one harness.
pub struct Readiness<'a> {
    agent: &'a Agent,
    config: &'a Config,
    path: Vec<PathBuf>,
    /// The harness's title, and the folder of the skills that it comes with.
    bundled: Option<(String, PathBuf)>,
}

impl<'a> Readiness<'a> {
    pub fn of(
        layout: &Layout,
        agent: &'a Agent,
        config: &'a Config,
        harness: &Harness,
    ) -> Result<Self, PluginError> {
        let (release, manifest) = (harness.in_force(layout, agent)?, &harness.manifest);
        let folder = release.as_ref().zip(manifest.bundled_skills.as_ref());
        Ok(Self {
            path: whole_search_path(layout, agent, &config.program_folders, release.as_deref()),
            bundled: folder
                .map(|(release, it)| (manifest.title.clone(), release.join(it.as_str()))),
            agent,
            config,
        })
    }

    /// The agent's own skills, and then those of the harness's that they do not replace.
    pub fn all(&self) -> io::Result<Vec<Listed>> {
        let (folder, mut pins) = (self.agent.skills(), pins::read(self.agent)?);
        let mut all = Vec::new();
        for skill in Skill::all_in(&folder)? {
            let pin = pins.remove(&skill.path);
            let is_edited = |pin| is_edited(&folder.join(&skill.path), pin);
            all.push(Listed {
                edited: pin.as_ref().is_some_and(is_edited),
                pin,
                ..self.judge(&skill)
            });
        }
        if let Some((title, folder)) = &self.bundled {
            let mut bundled = Skill::all_in(folder)?;
            bundled.retain(|skill| all.iter().all(|own| own.name != skill.path));
            all.extend(bundled.iter().map(|skill| Listed {
                bundled_with: Some(title.clone()),
                ..self.judge(skill)
            }));
        }
        Ok(all)
    }

    pub fn named(&self, name: &str) -> io::Result<Listed> {
        let found = self.all()?.into_iter().find(|skill| skill.name == name);
        found.ok_or_else(|| io::Error::other(format!("the skill {name} has gone")))
    }

    fn judge(&self, skill: &Skill) -> Listed {
        let fault = match &skill.front_matter {
            None => Some("its SKILL.md is not UTF-8 text".to_owned()),
            Some(it) if it.description.is_empty() => {
                Some("its SKILL.md has no description".to_owned())
            }
            Some(it) => Needs::fault(it),
        };
        let fields = skill.front_matter.clone().unwrap_or_default().fields;
        let needs = Needs::of(&fields);
        let mut lacks = needs.clone();
        (lacks.programs).retain(|choice| !choice.iter().any(|it| self.has_command(it)));
        lacks
            .variables
            .retain(|name| !self.config.has_variable(name));
        Listed {
            name: skill.path.clone(),
            bundled_with: None,
            pin: None,
            edited: false,
            ready: fault.is_none() && lacks.is_empty(),
            install: lacks.packages(&fields),
            fault,
            needs,
            lacks,
        }
    }

    fn has_command(&self, name: &str) -> bool {
        let holds = |folder: &PathBuf| is_program(&folder.join(name));
        !name.contains('/') && self.path.iter().any(holds)
    }
}

pub(super) fn is_edited(folder: &Path, pin: &Pin) -> bool {
    !Contents::of_folder(folder).is_ok_and(|copy| copy.sha256() == pin.sha256)
}
