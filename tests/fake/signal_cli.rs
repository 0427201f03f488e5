//! Stands in for `signal-cli`: passes its arguments and input to the test that is at
//! `$FAKE_SIGNAL`, and prints what that says.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::{env, process, thread};

use serde_json::{Value, json};

pub fn main() -> ExitCode {
    let stream = TcpStream::connect(env::var("FAKE_SIGNAL").unwrap()).unwrap();
    stream.set_nodelay(true).unwrap();
    let test = Arc::new(Mutex::new(stream.try_clone().unwrap()));
    let tell = move |line: String| {
        drop(
            test.lock()
                .unwrap()
                .write_all(format!("{line}\n").as_bytes()),
        )
    };
    tell(json!(Vec::from_iter(env::args().skip(1))).to_string());
    if env::args().any(|arg| arg == "jsonRpc") {
        let tell = tell.clone();
        thread::spawn(move || {
            io::stdin().lines().map_while(Result::ok).for_each(&tell);
            tell(json!("exit").to_string());
            process::exit(0);
        });
    }
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        let order: Value = serde_json::from_str(&line).unwrap();
        if let Some(text) = order["print"].as_str() {
            println!("{text}");
        }
        if let Some(text) = order["complain"].as_str() {
            eprintln!("{text}");
        }
        if let Some(note) = order.get("note") {
            tell(json!({"printed": note}).to_string());
        }
        if let Some(code) = order["exit"].as_u64() {
            return ExitCode::from(code as u8);
        }
    }
    ExitCode::FAILURE
}
