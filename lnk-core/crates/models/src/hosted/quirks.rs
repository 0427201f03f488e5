//! Changing a request as a provider's quirks demand.

use lnk_agent::model::Quirks;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

type Object = Map<String, Value>;

const USUAL_FIELDS: [&str; 5] = ["input", "messages", "model", "stream", "tools"];
const USUAL_MESSAGE_FIELDS: [&str; 5] = ["content", "name", "role", "tool_call_id", "tool_calls"];
const USUAL_CALL_FIELDS: [&str; 3] = ["function", "id", "type"];

pub fn apply(quirks: &Quirks, request: &mut Object) {
    for (usual, own) in &quirks.renames {
        if let Some(value) = request.shift_remove(usual).filter(|it| !it.is_null()) {
            request.insert(own.clone(), value);
        }
    }
    if let Some(fields) = &quirks.fields {
        keep_only(request, &USUAL_FIELDS, fields);
    }
    request.extend(quirks.adds.clone());
}

pub fn apply_to_chat(quirks: &Quirks, request: &mut Object) {
    for message in objects_in(request.get_mut("messages")) {
        if let Some(role) = message.get_mut("role").filter(|role| *role == "developer") {
            *role = "system".into();
        }
        if let Some(fields) = &quirks.message_fields {
            keep_only(message, &USUAL_MESSAGE_FIELDS, fields);
        }
        fit_id(quirks, message.get_mut("tool_call_id"));
        let mut calls_tools = false;
        for call in objects_in(message.get_mut("tool_calls")) {
            if quirks.message_fields.is_some() {
                keep_only(call, &USUAL_CALL_FIELDS, &[]);
            }
            if !std::mem::replace(&mut calls_tools, true) {
                fill_in(call, &quirks.tool_call_defaults);
            }
            fit_id(quirks, call.get_mut("id"));
        }
        if calls_tools {
            fill_in(message, &quirks.tool_message_defaults);
        }
    }
}

fn objects_in(list: Option<&mut Value>) -> impl Iterator<Item = &mut Object> {
    let items = list.and_then(Value::as_array_mut).into_iter().flatten();
    items.filter_map(Value::as_object_mut)
}

fn keep_only(object: &mut Object, usual: &[&str], others: &[String]) {
    object.retain(|key, _| usual.contains(&key.as_str()) || others.contains(key));
}

fn fill_in(object: &mut Object, defaults: &Object) {
    for (key, default) in defaults {
        if object.get(key).is_none_or(Value::is_null) {
            object.insert(key.clone(), default.clone());
        }
    }
}

/// The same id always becomes the same, so a call and its result still belong together.
fn fit_id(quirks: &Quirks, id: Option<&mut Value>) {
    if let (Some(length), Some(Value::String(id))) = (quirks.tool_id_length, id)
        && (id.len() != length || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    {
        *id = hex::encode(Sha256::digest(&id));
        id.truncate(length);
    }
}

#[cfg(test)]
mod tests {
    use lnk_agent::model::Providers;
    use serde_json::json;

    use super::*;

    /// The messages of a tool call that another provider's model made, as `provider` gets them.
    fn messages_for(provider: &str) -> Value {
        let call = json!({"id": "toolu_01", "type": "function", "function": {"name": "sh"}});
        let mut request = json!({"messages": [
            {"role": "developer", "content": "Be kind."},
            {"role": "assistant", "reasoning_details": [], "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "toolu_01", "content": "done"},
        ]});
        let profile = Providers::default().get(&provider.parse().unwrap());
        apply_to_chat(&profile.unwrap().quirks, request.as_object_mut().unwrap());
        request["messages"].take()
    }

    #[test]
    fn another_models_tool_call_is_given_the_form_that_each_provider_demands() {
        let mistral = messages_for("mistral");
        assert_eq!(mistral[0]["role"], "system");
        assert_eq!(mistral[1].get("reasoning_details"), None);
        assert_eq!(
            mistral[1]["tool_calls"][0]["id"],
            mistral[2]["tool_call_id"]
        );
        assert_eq!(mistral[2]["tool_call_id"].as_str().unwrap().len(), 9);

        assert_eq!(messages_for("deepseek")[1]["reasoning_content"], "");
        let call = &messages_for("gemini")[1]["tool_calls"][0];
        assert!(call["extra_content"]["google"]["thought_signature"].is_string());
        assert_eq!(call["id"], "toolu_01");
    }
}
