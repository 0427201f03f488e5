//! A stray OpenClaw's automations and heartbeat.

use std::path::Path;

use link_plugin::describe;
use link_plugin::stray::{HEARTBEAT, Job, Reader, When};
use serde_json::Value;

use crate::guard;

/// Adds the jobs in its database, and gives its heartbeat the timing that the settings have.
pub fn read(folder: &Path, heartbeat: &Value, reader: &mut Reader) {
    match stored(folder) {
        Ok(records) => records.iter().for_each(|it| add(it, reader)),
        Err(error) => {
            let line = format!(
                "its automations, which cannot be read: {}",
                describe(&error)
            );
            reader.stray.left.push(line);
        }
    }
    let jobs = reader.stray.jobs.iter_mut();
    for job in jobs.filter(|job| job.id == HEARTBEAT) {
        // `0m` turns it off, which the schedule is in any case.
        if let Some(every) = heartbeat["every"]
            .as_str()
            .filter(|it| !it.starts_with('0'))
        {
            let unit = if every.ends_with(char::is_numeric) {
                "m"
            } else {
                ""
            };
            job.when = When::Every(format!("{every}{unit}"));
        }
        let hours = &heartbeat["activeHours"];
        let times = hours["start"].as_str().zip(hours["end"].as_str());
        job.between =
            (times.map(|(start, end)| format!("{start}-{end}"))).filter(|it| it != "00:00-24:00");
        // The other values name the user's zone and the machine's.
        job.tz = hours["timezone"]
            .as_str()
            .filter(|it| it.contains('/'))
            .map(String::from);
    }
}

fn add((record, scratch): &(Value, Option<String>), reader: &mut Reader) {
    if record["payload"]["kind"] == HEARTBEAT {
        let is_new = reader.stray.jobs.iter().all(|job| job.id != HEARTBEAT);
        let job = scratch.as_deref().and_then(Job::heartbeat);
        reader.stray.jobs.extend(job.filter(|_| is_new));
    // OpenClaw declares jobs of its own, such as for dreaming.
    } else if record["declarationKey"].is_null() {
        reader.job(record);
    }
}

/// Each job, with its notes.
fn stored(folder: &Path) -> rusqlite::Result<Vec<(Value, Option<String>)>> {
    let Some(connection) = guard::open_to_read(folder)? else {
        return Ok(Vec::new());
    };
    if !connection.table_exists(None, "cron_job_scratch")? {
        return Ok(Vec::new());
    }
    let sql = "SELECT job_json, content FROM cron_jobs
        LEFT JOIN cron_job_scratch USING (store_key, job_id) ORDER BY sort_order";
    let mut select = connection.prepare(sql)?;
    let rows = select.query_map([], |row| {
        let record = serde_json::from_str(&row.get::<_, String>(0)?);
        Ok((record.unwrap_or_default(), row.get(1)?))
    });
    rows?.collect()
}
