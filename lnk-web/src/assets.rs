//! The page's own files, which are built into `lnk`. They hold nothing of the user's.

use axum::http::{StatusCode, Uri};
use lnk_net::http::{Response, respond};

macro_rules! files {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../page", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "/index.html",
    "/icon.svg",
    "/api.js",
    "/dom.js",
    "/feedback.js",
    "/format.js",
    "/forms.js",
    "/icons.js",
    "/live.js",
    "/main.js",
    "/markdown.js",
    "/pages/access.js",
    "/pages/activity.js",
    "/pages/agents.js",
    "/pages/chat.js",
    "/pages/composer.js",
    "/pages/memory.js",
    "/pages/schedules.js",
    "/pages/spending.js",
    "/pages/turn.js",
];

/// One sheet, since a browser shows nothing until it has them all.
const STYLE: &str = concat!(
    include_str!("../page/styles/base.css"),
    include_str!("../page/styles/frame.css"),
    include_str!("../page/styles/cards.css"),
    include_str!("../page/styles/controls.css"),
    include_str!("../page/styles/feedback.css"),
    include_str!("../page/styles/chat.css"),
    include_str!("../page/styles/activity.css"),
    include_str!("../page/styles/spending.css"),
);

pub async fn serve(uri: Uri) -> Response {
    let wanted = match uri.path() {
        "/" => "/index.html",
        "/style.css" => return respond(StatusCode::OK, "text/css; charset=utf-8", STYLE),
        path => path,
    };
    match FILES.iter().find(|(path, _)| *path == wanted) {
        Some((path, text)) => respond(StatusCode::OK, media_type(path), *text),
        None => respond(
            StatusCode::NOT_FOUND,
            "text/plain",
            "There is no such page.\n",
        ),
    }
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
