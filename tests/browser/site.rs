//! A ferry company's site on loopback. It needs JavaScript, and its login is a session cookie.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_DISPOSITION, COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::{Value, json};

use crate::support::{World, serve};

pub const PASSWORD: &str = "córrect horse";
pub const SESSION: &str = "session=made-up-session-0123456789";

type Booking = Arc<Mutex<String>>;

pub struct Site {
    pub url: String,
}

impl Site {
    pub fn start() -> Self {
        let router = Router::new()
            .route("/", get(async || Html(include_str!("site.html"))))
            .route("/login", post(login))
            .route(
                "/logout",
                post(async || [(SET_COOKIE, "session=; Max-Age=0")]),
            )
            .route(
                "/me",
                get(async |headers: HeaderMap| signed_in(&headers).map(|()| "Ada")),
            )
            .route("/book", post(book))
            .route("/ticket", get(ticket))
            .route("/page/{name}", get(page))
            .route("/to/{*file}", get(link_to));
        Self {
            url: serve(router.with_state(Booking::default())),
        }
    }

    /// Lets the agent reach this site, and no other.
    pub fn open_to(&self, world: &World) {
        world.lnk("agent config set network ask").ok();
        let hosts = json!([self.url.trim_start_matches("http://")]);
        world
            .lnk("agent config set local_hosts")
            .arg(hosts.to_string())
            .ok();
    }
}

fn signed_in(headers: &HeaderMap) -> Result<(), StatusCode> {
    let has_session = headers.get(COOKIE).is_some_and(|cookie| cookie == SESSION);
    has_session.then_some(()).ok_or(StatusCode::UNAUTHORIZED)
}

async fn login(body: String) -> Response {
    if serde_json::from_str::<Value>(&body).unwrap() == json!({"user": "ada", "password": PASSWORD})
    {
        [(SET_COOKIE, format!("{SESSION}; HttpOnly"))].into_response()
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}

async fn book(State(booking): State<Booking>, headers: HeaderMap, body: String) -> Response {
    let booked = signed_in(&headers).map(|()| *booking.lock().unwrap() = body);
    booked.into_response()
}

/// It holds what the last form sent.
async fn ticket(State(booking): State<Booking>, headers: HeaderMap) -> Response {
    let name = [(CONTENT_DISPOSITION, "attachment; filename=\"ticket.txt\"")];
    let ticket = signed_in(&headers).map(|()| (name, booking.lock().unwrap().clone()));
    ticket.into_response()
}

async fn link_to(Path(file): Path<String>) -> Html<String> {
    Html(format!(
        "<meta charset=utf-8><a href='file:///{file}'>File</a>"
    ))
}

async fn page(Path(name): Path<String>) -> Html<String> {
    let lines = if name == "long" { 1000 } else { 0 };
    let text = String::from_iter((0..lines).map(|line| format!("<p>Line number {line}.")));
    Html(format!(
        "<title>Page {name}</title><a href=next>Next</a> <a href=popup target=_blank>Popup</a>{text}"
    ))
}
