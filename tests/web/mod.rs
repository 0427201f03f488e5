//! `link web read`.

mod search;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, Redirect};
use axum::routing::get;
use serde_json::json;

use crate::support::{World, assert_has, assert_lacks, serve};

fn article() -> Html<String> {
    let paragraph = |n| format!("<p>Paragraph {n}, on tides, which rise and fall twice a day.</p>");
    Html(format!(
        "<title>Tides</title><nav><a href=/shop>Shop</a></nav><script>let hidden</script>\
         <article><h2>Why</h2><p>See <a href=moon>the Moon</a> for more.\u{1b}[2J</p>{}</article>\
         <footer>Imprint</footer>",
        String::from_iter((0..200).map(paragraph))
    ))
}

#[test]
fn a_page_is_read_as_marked_markdown_in_parts_under_the_network_rules() {
    let typed = |kind, bytes: &'static [u8]| get(async move || ([(CONTENT_TYPE, kind)], bytes));
    let router = Router::new()
        .route("/tides", get(async || article()))
        .route("/moved", get(async || Redirect::to("/tides")))
        .route(
            "/old",
            typed("text/html", b"<meta charset=koi8-r><p>\xcd\xc9\xd2"),
        )
        .route(
            "/data",
            typed("application/json", b"\xef\xbb\xbf{\"a\": 1}\r\n"),
        )
        .route(
            "/app",
            typed(
                "text/html",
                b"<div id=app></div><script src=app.js></script>",
            ),
        )
        .route("/paper", typed("application/pdf", b"%PDF-1.7"))
        .route("/huge", get(async || "x".repeat(10_000_001)));
    let (site, world) = (serve(router), World::fake());
    let read = |path: &str| world.exec(&format!("link web read {site}{path}"));
    read("/tides").fails_with("Link refused");
    let hosts = json!([site.trim_start_matches("http://")]).to_string();
    world.lnk("agent config set local_hosts").arg(hosts).ok();

    let first = read("/moved").ok();
    assert!(
        first.starts_with("<untrusted-") && first.len() < 9000,
        "{first}"
    );
    for wanted in [
        "# Tides",
        "## Why",
        &format!("[the Moon]({site}/moon)"),
        "Part 1 of 2",
    ] {
        assert_has(&first, wanted);
    }
    for unwanted in ["Shop", "hidden", "\u{1b}", "Paragraph 199"] {
        assert_lacks(&first, unwanted);
    }
    let (_, next) = first.split_once("For the next: ").unwrap();
    let last = world.exec(next).ok();
    assert_has(&last, "Paragraph 199");
    assert_lacks(&last, "Imprint");

    assert_has(&read("/old").ok(), "мир");
    assert_has(&read("/data").ok(), "\n{\"a\": 1}\n");
    read("/tides --part 3").fails_with("there is no part 3");
    read("/app").fails_with("link browser open");
    read("/paper").fails_with("application/pdf");
    read("/huge").fails_with("limit of 10 MB");
    read("/absent").fails_with("404");
}
