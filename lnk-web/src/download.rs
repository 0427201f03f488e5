//! A file from an agent's Home. It is only ever a download, so that no browser runs or shows it.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Json, extract};
use lnk_agent::sync::unblock;
use lnk_agent::ui::Unattended;
use lnk_agent::{Name, Report};
use lnk_core::{Context, chat};
use serde::Deserialize;

use crate::state::State;

#[derive(Deserialize)]
pub struct Download {
    agent: Name,
    path: String,
}

pub async fn download(
    extract::State(state): extract::State<Arc<State>>,
    Json(Download { agent, path }): Json<Download>,
) -> Response {
    let read = move || {
        let context = Context {
            layout: &state.layout,
            name: &agent,
            ui: &Unattended,
        };
        chat::download(context, &path)
    };
    match unblock(read).await {
        Ok(file) => {
            let name =
                String::from_iter(url::form_urlencoded::byte_serialize(file.name.as_bytes()));
            let headers = [
                (CONTENT_TYPE, "application/octet-stream".to_owned()),
                (
                    CONTENT_DISPOSITION,
                    format!("attachment; filename*=UTF-8''{name}"),
                ),
            ];
            (headers, file.bytes).into_response()
        }
        Err(cause) => (StatusCode::NOT_FOUND, Json(Report::from(cause))).into_response(),
    }
}
