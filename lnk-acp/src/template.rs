//! The `{{name}}`s in a manifest. What they bring in is never looked at again, so it stays text.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use link_plugin::setup::{Model, Place, var};
use serde_json::Value;

use crate::briefing;
use crate::recipe::Recipe;

const NAMES: [&str; 14] = [
    "app",
    "here",
    "home",
    "model.api",
    "model.id",
    "model.key",
    "model.max_output",
    "model.url",
    "model.window",
    "port",
    "prompt_file",
    "runtime",
    "tmp",
    "workdir",
];

#[derive(Debug, thiserror::Error)]
#[error("{{{{{0}}}}} is not one of {names}, or in `session.params`, prompt", names = NAMES.join(", "))]
pub struct Unknown(String);

pub struct Values(BTreeMap<&'static str, Value>);

impl Values {
    /// For checking a manifest.
    pub fn blank() -> Self {
        Self(NAMES.map(|name| (name, "".into())).into())
    }

    /// `here` is the folder that holds the manifest's `files`.
    pub fn new(recipe: &Recipe, place: &Place, here: &Path, model: &Model) -> Self {
        let path = |path: &Path| Value::from(path.to_string_lossy());
        let variable = |name| Value::from(env::var(name).unwrap_or_default());
        let api = recipe.model.api_names.get(&model.dialect).cloned();
        Self(BTreeMap::from([
            ("app", path(&place.release.join("app"))),
            ("here", path(here)),
            ("home", path(&place.home)),
            (
                "model.api",
                api.unwrap_or_else(|| model.dialect.to_string()).into(),
            ),
            ("model.id", model.id.clone().into()),
            ("model.key", variable(var::TOKEN)),
            ("model.max_output", model.max_output.into()),
            ("model.url", variable(var::MODEL_URL)),
            ("model.window", model.window.into()),
            ("port", place.port.unwrap_or_default().into()),
            ("prompt_file", path(&briefing::file(place))),
            ("runtime", path(&place.release.join("runtime"))),
            ("tmp", path(&env::temp_dir())),
            ("workdir", path(&place.files)),
        ]))
    }

    pub fn with_prompt(mut self, prompt: &str) -> Self {
        self.0.insert("prompt", prompt.into());
        self
    }

    pub fn text(&self, mut template: &str) -> Result<String, Unknown> {
        let mut text = String::new();
        while let Some((before, name, after)) = split(template) {
            text += before;
            match self.get(name)? {
                Value::String(value) => text += value,
                number => text += &number.to_string(),
            }
            template = after;
        }
        Ok(text + template)
    }

    /// Fills every string. One that is only the name of a number becomes that number.
    pub fn fill(&self, template: &Value) -> Result<Value, Unknown> {
        match template {
            Value::String(text) => match split(text) {
                Some(("", name, "")) => self.get(name).cloned(),
                _ => self.text(text).map(Value::from),
            },
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(object) => object
                .iter()
                .map(|(key, value)| Ok((key.clone(), self.fill(value)?)))
                .collect(),
            other => Ok(other.clone()),
        }
    }

    fn get(&self, name: &str) -> Result<&Value, Unknown> {
        self.0.get(name).ok_or_else(|| Unknown(name.into()))
    }
}

fn split(template: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = template.split_once("{{")?;
    let (name, after) = rest.split_once("}}")?;
    Some((before, name, after))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_stay_numbers_and_text_stays_text() {
        let values = Values([("port", json!(80))].into()).with_prompt("say \"{{port}}\"");
        let filled = values.fill(&json!({"a": ["{{port}}", ":{{port}}/", "<{{prompt}}>", true]}));
        assert_eq!(
            filled.unwrap(),
            json!({"a": [80, ":80/", "<say \"{{port}}\">", true]})
        );
    }
}
