//! How soon each page of the dashboard shows, in Chromium.

use serde_json::{Map, Value};

use super::own::with_history;
use super::{Row, Samples};
use crate::dashboard::Dashboard;

const ROUNDS: &str = "15";

pub fn measure() -> Vec<Row> {
    let [long, mut short] = [100_000, 100].map(|messages| {
        let world = with_history(messages);
        world.lnk("agent memory add Rex").ok();
        for _ in 0..20 {
            world.send("!sh date | tee today").ok();
        }
        let dashboard = Dashboard::start(&world);
        let times = dashboard.browse(&world, "timing").arg(ROUNDS).ok();
        serde_json::from_str::<Map<String, Value>>(&times).unwrap()
    });
    let samples = |times: Value| Samples(serde_json::from_value(times).unwrap());
    let row = |(page, times): (String, Value)| {
        let name = format!("The page {page} with 100,000 messages, against 100");
        Row::new(name, "ms", samples(times), samples(short[&page].take()))
    };
    long.into_iter().map(row).collect()
}
