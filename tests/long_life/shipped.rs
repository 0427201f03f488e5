//! Claude Code, Codex, nanobot and opencode.

use super::Life;
use crate::support::assert_lacks;

const CHAT: &str = "openrouter/anthropic/claude-sonnet-5";

const CLAUDE_CODE: Life = Life {
    harness: "claude-code",
    model: "anthropic/claude-sonnet-5-5",
    window: 80_000,
    asks_for_summary: Some("Your task is to create a detailed summary"),
};

const CODEX: Life = Life {
    harness: "codex",
    model: "openai/gpt-6-sol",
    window: 64_000,
    asks_for_summary: Some("CONTEXT CHECKPOINT COMPACTION"),
};

const OPENCODE: Life = Life {
    harness: "opencode",
    model: "anthropic/claude-sonnet-5-5",
    window: 48_000,
    asks_for_summary: None,
};

fn nanobot(model: &'static str) -> Life {
    Life {
        harness: "nanobot",
        model,
        window: 48_000,
        asks_for_summary: Some("Create a compact replacement checkpoint"),
    }
}

#[test]
#[ignore = "installs 550 MB, and takes a minute"]
fn claude_code_lives_long() {
    let requests = CLAUDE_CODE.is_long().provider.requests();
    let has_thinking = |text: String| text.contains("\nthinking\n");
    assert!(requests.iter().any(|request| has_thinking(request.text())));
    // Behind the contract, Anthropic would not take it out, and chats would share no cache.
    assert_lacks(&requests[0].text(), "x-anthropic-billing-header");
}

#[test]
#[ignore = "installs 550 MB"]
fn claude_code_has_bad_days() {
    CLAUDE_CODE.has_bad_days();
}

#[test]
#[ignore = "installs 600 MB, and takes a minute"]
fn codex_lives_long() {
    CODEX.is_long();
}

#[test]
#[ignore = "installs 600 MB"]
fn codex_has_bad_days() {
    CODEX.has_bad_days();
}

#[test]
#[ignore = "takes half a minute"]
fn nanobot_lives_long_on_messages() {
    nanobot(CLAUDE_CODE.model).is_long();
}

#[test]
#[ignore = "takes half a minute"]
fn nanobot_has_bad_days_on_messages() {
    nanobot(CLAUDE_CODE.model).has_bad_days();
}

#[test]
#[ignore = "takes half a minute"]
fn nanobot_lives_long_on_responses() {
    nanobot(CODEX.model).is_long();
}

#[test]
#[ignore = "takes half a minute"]
fn nanobot_has_bad_days_on_responses() {
    nanobot(CODEX.model).has_bad_days();
}

#[test]
#[ignore = "takes half a minute"]
fn nanobot_lives_long_on_chat() {
    nanobot(CHAT).is_long();
}

#[test]
#[ignore = "takes half a minute"]
fn nanobot_has_bad_days_on_chat() {
    nanobot(CHAT).has_bad_days();
}

#[test]
#[ignore = "installs 650 MB"]
fn opencode_lives_long() {
    OPENCODE.is_long();
}

#[test]
#[ignore = "installs 650 MB"]
fn opencode_has_bad_days() {
    OPENCODE.has_bad_days();
}
