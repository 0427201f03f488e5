//! An error as the page gets it, and reading a form's fields.

use std::fmt::Display;
use std::str::FromStr;

use lnk_agent::{Code, Name, Report};
use serde_json::{Value, json};

pub struct Refusal {
    report: Report,
    /// The form's field that it is about.
    field: Option<&'static str>,
}

impl<E: Into<Report>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self {
            report: error.into(),
            field: None,
        }
    }
}

impl Refusal {
    pub fn at(field: &'static str, error: impl Into<Report>) -> Self {
        Self {
            report: error.into(),
            field: Some(field),
        }
    }

    pub fn invalid(field: &'static str, reason: impl Display) -> Self {
        Self::at(
            field,
            Report::new(reason.to_string()).with_code(Code::Invalid),
        )
    }

    pub fn to_json(&self, agent: &Name) -> Value {
        let Report {
            code,
            message,
            remedy,
        } = &self.report;
        let hint = remedy.as_ref().map(|it| it.for_shell(agent));
        json!({"code": code, "message": message, "hint": hint, "field": self.field})
    }
}

pub trait AtField<T> {
    /// Has an error shown beside that field.
    fn at(self, field: &'static str) -> Result<T, Refusal>;
}

impl<T, E: Into<Report>> AtField<T> for Result<T, E> {
    fn at(self, field: &'static str) -> Result<T, Refusal> {
        self.map_err(|error| Refusal::at(field, error))
    }
}

/// Reads a field with the parser that reads the same value on the command line.
pub fn parse<T: FromStr<Err: Display>>(field: &'static str, text: &str) -> Result<T, Refusal> {
    let parsed = text.trim().parse();
    parsed.map_err(|error| Refusal::invalid(field, error))
}

/// [`parse`], for a field that may be left empty.
pub fn optional<T: FromStr<Err: Display>>(
    field: &'static str,
    text: &str,
) -> Result<Option<T>, Refusal> {
    let is_given = !text.trim().is_empty();
    is_given.then(|| parse(field, text)).transpose()
}

/// [`parse`], for a field that takes several values.
pub fn several<T: FromStr<Err: Display>>(
    field: &'static str,
    text: &str,
) -> Result<Vec<T>, Refusal> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace());
    let words = words.filter(|word| !word.is_empty());
    words.map(|word| parse(field, word)).collect()
}
