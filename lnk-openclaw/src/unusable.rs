//! OpenClaw's own tools and skills that cannot work under Link, which the model is not offered.

use std::path::Path;

use serde_json::json;

use crate::jsonc::Jsonc;

/// They need its Control UI, its channels, a paired device, or its own store of credentials.
const TOOLS: [&str; 13] = [
    "conversations_list",
    "conversations_send",
    "conversations_turn",
    "dashboard",
    "github_identity_status",
    "mobile_ui",
    "portal",
    "screen",
    "secrets",
    "show_widget",
    "terminal",
    "theme",
    "transcripts",
];
/// Each with its key under `mediaModels`. The relay carries none of these calls.
const GENERATORS: [(&str, &str); 3] = [
    ("image_generate", "image"),
    ("music_generate", "music"),
    ("video_generate", "video"),
];
/// They need those tools or the `openclaw` command, or they look after the machine.
const SKILLS: [&str; 11] = [
    "add-model-provider",
    "clawhub",
    "cloud-image-bake",
    "configure-channel",
    "control-ui",
    "diagnose-gateway",
    "healthcheck",
    "node-connect",
    "taskflow",
    "taskflow-inbox-triage",
    "visualize",
];

/// A tool for which the user has named a service of their own stays.
pub fn remove_tools(settings: &Jsonc) {
    let deny_unless = |tool, service: &[&str]| match settings.get(service) {
        Some(_) => settings.update_list(&["tools", "deny"], &[], &[tool]),
        None => settings.update_list(&["tools", "deny"], &[tool], &[]),
    };
    settings.update_list(&["tools", "deny"], &TOOLS, &[]);
    deny_unless("web_search", &["tools", "web", "search", "provider"]);
    for (tool, kind) in GENERATORS {
        deny_unless(tool, &["agents", "defaults", "mediaModels", kind]);
    }
}

/// OpenClaw switches a skill off by name, so one of that name in the agent's `folder` keeps it on.
pub fn remove_skills(settings: &Jsonc, folder: Option<&Path>) {
    let off = json!({"enabled": false});
    for name in SKILLS {
        let path = ["skills", "entries", name];
        let is_agents = folder.is_some_and(|folder| folder.join(name).exists());
        match settings.get(&path) {
            None if !is_agents => settings.set(&path, &off),
            Some(entry) if is_agents && entry == off => settings.remove(&path),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_user_has_given_a_service_or_a_skill_of_their_own_stays() {
        let skills = tempfile::tempdir().unwrap();
        let settings = Jsonc::parse("{skills: {entries: {clawhub: {enabled: true}}}}").unwrap();
        let apply = || {
            remove_tools(&settings);
            remove_skills(&settings, Some(skills.path()));
            let all = settings.value();
            let is_denied = all["tools"]["deny"].to_string().contains("web_search");
            let skills = ["clawhub", "healthcheck"]
                .map(|it| all["skills"]["entries"][it]["enabled"] != false);
            (is_denied, skills)
        };
        assert_eq!(apply(), (true, [true, false]));
        settings.set(&["tools", "web", "search", "provider"], &json!("searxng"));
        fs_err::create_dir(skills.path().join("healthcheck")).unwrap();
        assert_eq!(apply(), (false, [true, true]));
    }
}
