//! What one soak adds to chat: a secret, the browser, background work and a fallback model.

use std::fs;
use std::path::PathBuf;

use axum::Router;
use axum::http::HeaderMap;
use axum::routing::get;
use serde_json::json;

use super::Plan;
use super::traffic::{Kind, Mark, Sent, chat_key};
use crate::browser::install_driver;
use crate::browser::site::Site;
use crate::secrets;
use crate::secrets::server::{Service, TOKEN};
use crate::support::{World, assert_has, eventually, files_holding};

pub const FALLBACK: &str = "claude-haiku-4-5";

pub struct Errands {
    service: Service,
    site: Site,
}

impl Errands {
    pub fn for_world(world: &mut World) -> Self {
        let echo = async |headers: HeaderMap| format!("{:?}", headers["x-key"]);
        let service = Service::start(Router::new().route("/echo", get(echo)));
        let site = Site::start();
        world.share_store();
        service.admit(world);
        site.open_to(world);
        install_driver(world);
        let hosts = json!([service.host(), site.url.trim_start_matches("http://")]);
        let set = |key: &str, value: String| world.lnk("agent config set").arg(key).arg(value).ok();
        set("local_hosts", hosts.to_string());
        set("fallback", format!("anthropic/{FALLBACK}"));
        secrets::add(world, &format!("--host {}", service.host()));
        Self { service, site }
    }

    /// `None` for a message that is no errand.
    pub fn message(&self, mark: Mark) -> Option<String> {
        Some(match mark.kind {
            Kind::Keyed => {
                let url = self.service.url(&format!("/echo?{mark}"));
                format!(r#"!sh curl -fsS -H "x-key: $API_KEY" '{url}'"#)
            }
            Kind::Browsed => format!("!sh link browser open {}/page/{mark}", self.site.url),
            Kind::Delegated => format!("!report {mark}"),
            _ => return None,
        })
    }

    /// Lets the task of a delegated message go on to its result.
    pub fn release(world: &World, mark: Mark) {
        let file = world.path("Home").join(mark.to_string());
        eventually("the disk has room", || fs::write(&file, "").is_ok());
    }

    /// Taking access away stops the browser.
    pub fn stop_browser(&self, world: &World) {
        let hosts = json!([self.service.host()]).to_string();
        world.lnk("agent config set local_hosts").arg(hosts).ok();
    }

    /// The service got the secret, at most once for each message, and nothing that Link keeps has it.
    pub fn audit_secret(&self, world: &World, sent: &[Sent]) {
        let (seen, mut answered) = (self.service.seen(), 0);
        assert!(seen.iter().all(|it| it.headers["x-key"] == TOKEN));
        for Sent { mark, reply } in of_kind(sent, Kind::Keyed) {
            let is_its = |address: &str| Mark::last_in(address) == Some(*mark);
            let requests = seen.iter().filter(|it| is_its(&it.address)).count();
            let is_echoed = reply
                .as_ref()
                .is_ok_and(|it| it.contains(&"*".repeat(TOKEN.len())));
            assert!(
                (usize::from(is_echoed)..=1).contains(&requests),
                "{mark}: {requests}"
            );
            answered += usize::from(is_echoed);
        }
        assert_eq!(
            files_holding(&world.home().join("Link"), TOKEN),
            [] as [PathBuf; 0]
        );
        report("requests with a secret", answered, Kind::Keyed, sent);
    }

    /// No chat was shown another's page.
    pub fn audit_browser(sent: &[Sent]) {
        let mut answered = 0;
        for Sent { mark, reply } in of_kind(sent, Kind::Browsed) {
            if let Some(page) = reply.as_ref().ok().filter(|it| it.contains("Page soak:")) {
                assert_has(page, &format!("Page {mark}"));
                answered += 1;
            }
        }
        report("pages", answered, Kind::Browsed, sent);
    }

    /// Each task that began reported once, or its chat was told that it was cut off.
    pub fn audit_tasks(world: &World, plan: &Plan, sent: &[Sent]) {
        let turns = Vec::from_iter((0..plan.chats).flat_map(|chat| world.turns(&chat_key(chat))));
        let answers = Vec::from_iter(turns.iter().filter_map(|turn| turn["answer"].as_str()));
        let mut answered = 0;
        for Sent { mark, reply } in of_kind(sent, Kind::Delegated) {
            let name = mark.to_string();
            let results = answers.iter().filter(|answer| **answer == name).count();
            let is_told = |answer: &&str| answer.contains("was cut off") && answer.contains(&name);
            assert!(results <= 1, "{mark} reported {results} times");
            assert!(
                results == 1 || reply.is_err() || answers.iter().any(is_told),
                "{mark} is lost: {reply:?}"
            );
            answered += results;
        }
        report("background tasks", answered, Kind::Delegated, sent);
    }
}

pub fn of_kind(sent: &[Sent], kind: Kind) -> impl Iterator<Item = &Sent> {
    sent.iter().filter(move |sent| sent.mark.kind == kind)
}

/// The faults may spoil some of a kind, but not most.
pub fn report(what: &str, done: usize, kind: Kind, sent: &[Sent]) {
    let all = of_kind(sent, kind).count();
    println!("{done} of {all} {what}");
    let replies = Vec::from_iter(of_kind(sent, kind).map(|sent| &sent.reply));
    assert!(2 * done > all, "{replies:#?}");
}
