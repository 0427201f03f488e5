//! What a stray does at set times.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The id and the name of the job that runs a workspace's checklist.
pub const HEARTBEAT: &str = "heartbeat";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// The same each time that the stray is read.
    pub id: String,
    pub name: String,
    /// What the agent is told.
    pub text: String,
    #[serde(flatten)]
    pub when: When,
    pub tz: Option<String>,
    /// As in `08:00-22:00`.
    pub between: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum When {
    Cron(String),
    /// As in `30m`.
    Every(String),
    /// As in `2027-01-31T09:00:00Z`.
    At(String),
}

impl Job {
    /// `None` for a checklist of only headings, comments and empty items, which runs nowhere.
    pub fn heartbeat(checklist: &str) -> Option<Self> {
        let uncommented = checklist
            .split("<!--")
            .enumerate()
            .map(|(index, part)| match index {
                0 => part,
                _ => part.split_once("-->").unwrap_or_default().1,
            });
        let uncommented = String::from_iter(uncommented);
        let mut lines = uncommented.lines().map(str::trim);
        let has_item =
            lines.any(|line| !line.starts_with(['#', '`']) && line.contains(char::is_alphanumeric));
        has_item.then(|| Self {
            id: HEARTBEAT.into(),
            name: HEARTBEAT.into(),
            text: checklist.into(),
            when: When::Every("30m".into()),
            tz: None,
            between: None,
        })
    }

    /// A job as the harnesses keep one in `cron/jobs.json`. The error is a line about it.
    pub fn from_record(record: &Value) -> Result<Self, String> {
        let text = |value: &Value| value.as_str().filter(|it| !it.is_empty()).map(String::from);
        let (schedule, payload) = (&record["schedule"], &record["payload"]);
        let name = text(&record["name"])
            .or_else(|| text(&record["id"]))
            .unwrap_or_default();
        let seconds = schedule["everyMs"].as_u64().map(|it| it / 1000);
        let seconds = seconds.or_else(|| schedule["minutes"].as_u64()?.checked_mul(60));
        let when = match schedule["kind"].as_str() {
            Some("cron") => text(&schedule["expr"]).map(When::Cron),
            Some("every" | "interval") => seconds.map(|it| When::Every(format!("{it}s"))),
            Some("at" | "once") => text(&schedule["at"])
                .or_else(|| text(&schedule["run_at"]))
                .map(When::At),
            _ => None,
        };
        let when = when.ok_or_else(|| format!("the job {name}, whose timing Link cannot keep"))?;
        let told = [&payload["message"], &payload["text"], &record["prompt"]];
        let told = told.into_iter().find_map(text);
        let told = told.filter(|_| text(&record["script"]).is_none());
        let told = told.ok_or_else(|| format!("the job {name}, which runs a script of its own"))?;
        let skills = record["skills"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(text);
        let skills = skills.map(|skill| format!("\n\nUse the skill {skill}."));
        Ok(Self {
            id: text(&record["id"]).unwrap_or_else(|| name.clone()),
            text: told + &String::from_iter(skills),
            tz: text(&schedule["tz"]),
            between: None,
            name,
            when,
        })
    }
}
