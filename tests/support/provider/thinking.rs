//! The signatures by which the newer Claude models bind their thinking to the prompt before it.

use super::api::Complaint;
use super::prompt::{self, Block};
use super::request::Request;

const BETA: &str = "thinking-binding-controls-2026-08-01";

/// Checks the thinking in `prompt`, and signs the block that follows it, whose number is `serial`.
///
/// A signature holds a digest of all that came before but the thinking, the number of the thinking
/// block before it, and its own. So the oldest and the newest blocks may be left out, but no other.
pub fn sign(request: &Request, prompt: &[Block], serial: usize) -> Result<String, Complaint> {
    let prefixes = prompt::prefixes(prompt.iter().filter(|block| block.signature.is_none()));
    let has_beta = request.header("anthropic-beta").contains(BETA);
    let binding = &request.body["thinking"]["block_binding"];
    if binding.is_object() && !has_beta {
        return Err(Complaint::new(
            "thinking.adaptive.block_binding: Extra inputs are not permitted",
        ));
    }
    let (mut length, mut previous) = (0, None);
    for block in prompt {
        let Some(signature) = &block.signature else {
            length += 1;
            continue;
        };
        let invalid = format!("{}: Invalid `signature` in `thinking` block", block.at);
        let [prefix, before, own] = parse(signature).ok_or_else(|| Complaint::new(&invalid))?;
        if prefix == prefixes[length] && previous.is_none_or(|it| it == before) {
            previous = Some(own);
        } else if binding["prefix_mismatch_behavior"] != "drop_block" {
            let mut message = format!(
                "{invalid}. The block is bound to a different conversation. Remove the block, or set \
                 `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\"."
            );
            if !has_beta {
                message += &format!(
                    " That setting requires the `{BETA}` value in the `anthropic-beta` header."
                );
            }
            return Err(Complaint::new(message));
        }
    }
    let (prefix, previous) = (prefixes[length], previous.unwrap_or(0));
    Ok(format!("{prefix:016x}{previous:016x}{serial:016x}"))
}

fn parse(signature: &str) -> Option<[u64; 3]> {
    let field = |n: usize| u64::from_str_radix(signature.get(n * 16..n * 16 + 16)?, 16).ok();
    Some([field(0)?, field(1)?, field(2)?])
}
