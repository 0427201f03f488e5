//! `lnk web`: its rules over plain HTTP, and its pages in the machine's real Chromium.

mod operations;
mod pages;
mod rules;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Child;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::browser::login::playwright_node;
use crate::support::{Invocation, RUNTIME, World, patience};

/// A running `lnk web`.
pub struct Dashboard {
    child: Child,
    /// As it was printed.
    pub address: String,
    origin: String,
    token: String,
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    text: String,
}

/// An answer that is read line by line.
struct Lines {
    response: reqwest::Response,
    pending: Vec<u8>,
}

impl Dashboard {
    pub fn start(world: &World) -> Self {
        Self::from(world.lnk("web"))
    }

    fn from(Invocation { mut command, .. }: Invocation) -> Self {
        let mut child = command.spawn().unwrap();
        let mut line = String::new();
        let mut printed = BufReader::new(child.stdout.take().unwrap());
        printed.read_line(&mut line).unwrap();
        Self {
            child,
            origin: line.split_once("/#").unwrap().0.into(),
            address: line.trim().into(),
            token: String::new(),
        }
    }

    fn signed_in(world: &World) -> Self {
        let mut dashboard = Self::start(world);
        let reply = dashboard.sign_in(dashboard.code());
        let body: Value = serde_json::from_str(&reply.text).unwrap();
        dashboard.token = body["token"].as_str().unwrap().into();
        dashboard
    }

    fn code(&self) -> &str {
        self.address.split_once('#').unwrap().1
    }

    fn port(&self) -> &str {
        self.origin.rsplit_once(':').unwrap().1
    }

    fn sign_in(&self, code: &str) -> Reply {
        send(self.post("/sign-in", &json!({"code": code})))
    }

    fn bare(&self, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder().no_proxy().timeout(patience());
        let address = format!("{}{path}", self.origin);
        client.build().unwrap().request(method, address)
    }

    /// As the page sends it.
    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        let request = self.bare(Method::POST, path).json(body);
        request
            .header("origin", &self.origin)
            .bearer_auth(&self.token)
    }

    fn stream(&self, path: &str, body: &Value) -> Lines {
        let request = self.post(path, body);
        Lines {
            response: RUNTIME.block_on(async { request.send().await }).unwrap(),
            pending: Vec::new(),
        }
    }

    /// Begins an operation, such as `memory.add`.
    fn begin(&self, name: &str, mut values: Value) -> Lines {
        let (page, operation) = name.split_once('.').unwrap();
        values["operation"] = operation.into();
        self.stream(&format!("/api/{page}"), &values)
    }

    #[track_caller]
    fn ok(&self, name: &str, values: Value) -> Value {
        let mut last = self.begin(name, values).end();
        assert!(last.get("result").is_some(), "{name}: {last}");
        last["result"].take()
    }

    #[track_caller]
    fn refused(&self, name: &str, values: Value) -> Value {
        let mut last = self.begin(name, values).end();
        assert!(last.get("error").is_some(), "{name}: {last}");
        last["error"].take()
    }

    /// Runs a script of `scripts/` in Chromium, as the owner who opens the printed address.
    pub fn browse(&self, world: &World, script: &str) -> Invocation {
        let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/dashboard/scripts");
        let node = playwright_node(world).arg(scripts.join("run.mjs"));
        node.arg(script).arg(&self.address)
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Lines {
    fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.pending.iter().position(|byte| *byte == b'\n') {
                let line = Vec::from_iter(self.pending.drain(..=end));
                return Some(serde_json::from_slice(&line).unwrap());
            }
            let chunk = RUNTIME.block_on(self.response.chunk()).unwrap()?;
            self.pending.extend(chunk);
        }
    }

    /// What is under `key` in the next line that has it.
    #[track_caller]
    fn until(&mut self, key: &str) -> Value {
        let mut passed = Vec::new();
        while let Some(mut line) = self.next() {
            match line.get_mut(key) {
                Some(found) => return found.take(),
                None => passed.push(line),
            }
        }
        panic!("no {key} in {passed:?}");
    }

    fn end(mut self) -> Value {
        std::iter::from_fn(|| self.next()).last().unwrap()
    }
}

fn send(request: RequestBuilder) -> Reply {
    RUNTIME.block_on(async {
        let response = request.send().await.unwrap();
        Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    })
}
