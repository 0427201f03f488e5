//! What all requests share.

use std::net::SocketAddr;

use lnk_agent::Layout;

use crate::sessions::Sessions;
use crate::ui::Questions;

pub struct State {
    pub layout: Layout,
    /// The one value that a request's `Host` may have.
    pub host: String,
    pub sessions: Sessions,
    pub questions: Questions,
}

impl State {
    pub fn new(layout: Layout, address: SocketAddr) -> Self {
        let host = address.to_string();
        Self {
            layout,
            // As a browser writes it.
            host: host.trim_end_matches(":80").into(),
            sessions: Sessions::default(),
            questions: Questions::default(),
        }
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.host)
    }
}
