//! Ollama's own chat API.

use serde_json::json;

use super::reply::{Content, Ending, Forms, Reply};

pub fn forms(reply: &Reply) -> Forms {
    let message = match &reply.content {
        Content::Text(text) => json!({"role": "assistant", "content": text}),
        Content::Call { name, input, .. } => {
            json!({"role": "assistant", "content": "", "tool_calls": [{"function": {"name": name, "arguments": input}}]})
        }
    };
    let reason = if reply.ending == Ending::Cut {
        "length"
    } else {
        "stop"
    };
    let last = |message| {
        json!({
            "model": reply.model, "message": message, "done": true, "done_reason": reason,
            "prompt_eval_count": reply.input.total(), "eval_count": reply.output_tokens,
        })
    };
    Forms {
        opening: vec![json!({"model": reply.model, "message": message, "done": false})],
        closing: vec![last(json!({"role": "assistant", "content": ""}))],
        whole: last(message),
    }
}
