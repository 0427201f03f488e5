//! What putting a secret into a request costs.

use axum::Router;

use super::{Row, Samples, megabytes, seconds, supervisor};
use crate::secrets::server::Service;
use crate::secrets::{PLACEHOLDER, add, basic_world, client_inside, client_trusting};
use crate::support::RUNTIME;

pub fn measure() -> Vec<Row> {
    let (service, mut world) = (Service::start(Router::new()), basic_world());
    service.admit(&mut world);
    add(&world, &format!("--host {}", service.host()));
    world.lnk("agent start").ok();
    let inside = (client_inside(&world), service.url(""));
    let direct = client_trusting(&service.authority).build().unwrap();
    let direct = (direct, format!("https://{}", service.host()));
    let fetch = |(client, url): &(reqwest::Client, String), path: &str| {
        RUNTIME.block_on(async {
            let request = client.get(format!("{url}{path}")).bearer_auth(PLACEHOLDER);
            let mut reply = request.send().await.unwrap().error_for_status().unwrap();
            while reply.chunk().await.unwrap().is_some() {}
        });
    };

    let (link, bare) = Samples::interleaved(500, || fetch(&inside, "/"), || fetch(&direct, "/"));
    let pid = supervisor(&world);
    let peak = || Samples::one(megabytes(pid, "status", "VmHWM:"));
    let before = peak();
    let [slow, fast] =
        [&inside, &direct].map(|way| Samples::one(seconds(|| fetch(way, "/megabytes/1024"))));
    vec![
        Row::new(
            "A request with a secret on an open connection, against direct",
            "ms",
            link,
            bare,
        ),
        Row::new(
            "A 1 GB download from a secret's host, against direct",
            "s",
            slow,
            fast,
        ),
        Row::new(
            "The supervisor's peak after that download, against before",
            "MB",
            peak(),
            before,
        ),
    ]
}
