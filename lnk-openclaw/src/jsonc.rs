//! Edits to a JSON5 file that keep its comments, its layout and every other key.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use jsonc_parser::errors::ParseError;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Syntax(#[from] ParseError),
    #[error("it does not hold a JSON object")]
    NotAnObject,
}

pub struct Jsonc {
    root: CstRootNode,
    top: CstObject,
}

impl Jsonc {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let root = CstRootNode::parse(text, &ParseOptions::default())?;
        let top = root.object_value_or_create().ok_or(Error::NotAnObject)?;
        Ok(Self { root, top })
    }

    pub fn text(&self) -> String {
        self.root.to_string()
    }

    pub fn value(&self) -> Value {
        self.top.to_serde_value().unwrap_or_default()
    }

    pub fn get(&self, path: &[&str]) -> Option<Value> {
        let (key, parents) = path.split_last()?;
        self.object(parents)?.get(key)?.value()?.to_serde_value()
    }

    pub fn set(&self, path: &[&str], value: &Value) {
        let Some((key, parents)) = path.split_last() else {
            return;
        };
        if self.get(path).as_ref() == Some(value) {
            return;
        }
        let object = parents
            .iter()
            .fold(self.top.clone(), |at, key| at.object_value_or_set(key));
        match object.get(key) {
            Some(property) => property.set_value(input(value)),
            None => drop(object.append(key, input(value))),
        }
    }

    pub fn remove(&self, path: &[&str]) {
        let property = path
            .split_last()
            .and_then(|(key, parents)| self.object(parents)?.get(key));
        if let Some(property) = property {
            property.remove();
        }
    }

    /// Makes the list at `path` hold `wanted` and none of `unwanted`, beside whatever else it holds.
    pub fn update_list(&self, path: &[&str], wanted: &[&str], unwanted: &[&str]) {
        let mut list = self
            .get(path)
            .and_then(|list| list.as_array().cloned())
            .unwrap_or_default();
        list.retain(|item| wanted.iter().any(|w| item == w) || !unwanted.iter().any(|u| item == u));
        for item in wanted.iter().map(|item| Value::from(*item)) {
            if !list.contains(&item) {
                list.push(item);
            }
        }
        self.set(path, &list.into());
    }

    fn object(&self, path: &[&str]) -> Option<CstObject> {
        path.iter()
            .try_fold(self.top.clone(), |at, key| at.object_value(key))
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(object) => CstInputValue::Object(
            object
                .iter()
                .map(|(key, value)| (key.clone(), input(value)))
                .collect(),
        ),
    }
}
