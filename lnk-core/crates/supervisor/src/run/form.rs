//! A harness's own questions, which come as the form of an ACP elicitation.

use std::convert::Infallible;

use link_plugin::acp::Responder;
use serde_json::{Map, Value, json};

const MAX_FIELDS: usize = 10;
const MAX_OPTIONS: usize = 25;

/// Declined when it is dropped.
pub struct Form {
    pub message: String,
    pub fields: Vec<Field>,
    responder: Option<Responder>,
}

pub struct Field {
    pub key: String,
    /// Its title and its description.
    pub question: String,
    pub options: Vec<FieldOption>,
    pub kind: Kind,
    /// The field that takes an answer in the owner's own words, if one does.
    pub text_key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    One,
    Several,
    Number,
}

pub struct FieldOption {
    pub value: Value,
    pub label: String,
    pub description: Option<String>,
}

impl Form {
    /// `None`, and declined, if it is no form that a chat can fill in.
    pub fn new(request: &Value, responder: Responder) -> Option<Self> {
        let mut form = Self {
            message: request["message"].as_str().unwrap_or_default().into(),
            fields: Vec::new(),
            responder: Some(responder),
        };
        form.fields = fields(&request["requestedSchema"])?;
        Some(form)
    }

    pub fn submit(mut self, content: Map<String, Value>) {
        self.settle(json!({"action": "accept", "content": content}));
    }

    fn settle(&mut self, reply: Value) {
        if let Some(responder) = self.responder.take() {
            responder.respond(Ok::<_, Infallible>(reply));
        }
    }
}

impl Drop for Form {
    fn drop(&mut self) {
        self.settle(json!({"action": "decline"}));
    }
}

/// An optional text right after a field with options is that field's "other" answer.
fn fields(schema: &Value) -> Option<Vec<Field>> {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let mut fields = Vec::<Field>::new();
    for (key, property) in schema["properties"].as_object()? {
        let field = Field::of(key, property);
        let is_optional_text = field.options.is_empty()
            && field.kind == Kind::One
            && !required.iter().any(|it| it == key);
        match fields.last_mut() {
            Some(last) if is_optional_text && last.text_key.is_none() => {
                last.text_key = field.text_key;
            }
            _ => fields.push(field),
        }
    }
    let fits = (1..=MAX_FIELDS).contains(&fields.len())
        && fields.iter().all(|it| it.options.len() <= MAX_OPTIONS);
    fits.then_some(fields)
}

impl Field {
    fn of(key: &str, property: &Value) -> Self {
        let (kind, options) = match property["type"].as_str() {
            Some("array") => (Kind::Several, options(&property["items"])),
            Some("number" | "integer") => (Kind::Number, Vec::new()),
            Some("boolean") => {
                let labelled =
                    json!([{"const": true, "title": "yes"}, {"const": false, "title": "no"}]);
                (Kind::One, options(&json!({"oneOf": labelled})))
            }
            _ => (Kind::One, options(property)),
        };
        let said = ["title", "description"].map(|part| property[part].as_str());
        Self {
            key: key.into(),
            question: Vec::from_iter(said.into_iter().flatten()).join("\n"),
            text_key: options.is_empty().then(|| key.into()),
            options,
            kind,
        }
    }
}

fn options(schema: &Value) -> Vec<FieldOption> {
    let listed = ["oneOf", "anyOf", "enum"].map(|key| schema[key].as_array());
    let option = |listed: &Value| {
        let value = listed.get("const").unwrap_or(listed);
        let label = listed["title"].as_str().or(value.as_str());
        FieldOption {
            label: label.map_or_else(|| value.to_string(), String::from),
            description: listed["description"].as_str().map(String::from),
            value: value.clone(),
        }
    };
    listed.into_iter().flatten().flatten().map(option).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_optional_text_after_options_is_no_question_of_its_own() {
        let text = json!({"type": "string"});
        let schema = json!({"required": ["name"], "properties": {
            "colour": {"type": "string", "enum": ["red"]}, "other": text,
            "sure": {"type": "boolean"}, "name": text, "note": text,
        }});
        let fields = fields(&schema).unwrap();
        assert_eq!(
            Vec::from_iter(fields.iter().map(|it| (&*it.key, it.text_key.as_deref()))),
            [
                ("colour", Some("other")),
                ("sure", None),
                ("name", Some("name")),
                ("note", Some("note"))
            ]
        );
    }
}
