//! The app that the owner makes for the agent.

use serde_json::json;

pub fn setup(agent: &str) -> String {
    let scopes = [
        "app_mentions:read",
        "channels:history",
        "chat:write",
        "commands",
        "files:read",
        "files:write",
        "groups:history",
        "im:history",
        "im:write",
        "mpim:history",
        "reactions:write",
    ];
    let name = format!("link-{agent:.30}");
    // A workspace shares its slash commands, and Slack keeps names such as /status for itself.
    let command = format!("/link-{agent:.26}").to_lowercase();
    let manifest = json!({
        "display_information": {"name": name},
        "features": {
            "app_home": {"messages_tab_enabled": true, "messages_tab_read_only_enabled": false},
            "bot_user": {"display_name": name, "always_online": true},
            "slash_commands": [{"command": command, "description": "Give the agent one of Link's commands", "usage_hint": "help"}],
        },
        "oauth_config": {"scopes": {"bot": scopes}},
        "settings": {"event_subscriptions": {"bot_events": ["app_mention", "message.im"]}, "interactivity": {"is_enabled": true}, "socket_mode_enabled": true},
    });
    format!(
        "1. Open https://api.slack.com/apps?new_app=1, choose \"From a manifest\", and paste:\n\n{manifest}\n\n\
         2. Under Install App, install it. That shows the bot token.\n\
         3. Under Basic Information, generate an app-level token with the scope connections:write."
    )
}
