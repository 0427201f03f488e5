//! OpenSSH in the sandbox. It ignores both `HOME` and the proxy's variables, so wrappers give it a
//! settings file that stands in for them.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::Path;
use std::{env, thread};

use lnk_agent::Agent;

use super::{Search, Wrappers, script};

/// The hidden first argument that makes `lnk` ssh's `ProxyCommand`.
pub const CONNECT: &str = "__connect";
const KEYS: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];

pub(super) fn wrappers(agent: &Agent, executable: &Path, search: &Search) -> Wrappers {
    let wrap = |name| {
        Some((
            name,
            script(&search.find(name)?, r#"-F "${0%/*}/ssh_config""#),
        ))
    };
    let mut wrappers = Wrappers::from_iter(["ssh", "scp", "sftp"].into_iter().filter_map(wrap));
    wrappers.insert("link-connect", script(executable, CONNECT));
    wrappers.insert("ssh_config", settings(&agent.local().join(".ssh")));
    wrappers
}

/// The first value of a setting holds, so the agent's own file comes first.
fn settings(folder: &Path) -> String {
    let quoted = |name| {
        let path = folder.join(name).to_string_lossy().replace('\\', r"\\");
        format!("\"{}\"", path.replace('"', "\\\""))
    };
    let expanded = |name| quoted(name).replace('%', "%%");
    let keys = String::from_iter(KEYS.map(|key| format!("IdentityFile {}\n", expanded(key))));
    format!(
        "Include {}\n\
         UserKnownHostsFile {}\n\
         StrictHostKeyChecking accept-new\n\
         {keys}\
         Host * !localhost !127.0.0.1\n\
         ProxyCommand link-connect '%h' %p\n",
        quoted("config"),
        expanded("known_hosts"),
    )
}

/// Inside a sandbox: joins `input` and `output` to a host, through the proxy.
pub fn connect(
    host: &str,
    port: &str,
    mut input: impl Read + Send + 'static,
    mut output: impl Write,
) -> io::Result<()> {
    let proxy = env::var("HTTP_PROXY").ok();
    let proxy = proxy.and_then(|url| crate::sandbox::proxy_at(&url));
    let proxy = proxy.ok_or_else(|| io::Error::other("HTTP_PROXY does not name Link's proxy"))?;
    let mut far = proxy.tunnel(&match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    })?;
    let mut sending = far.try_clone()?;
    thread::Builder::new().spawn(move || {
        io::copy(&mut input, &mut sending)?;
        sending.shutdown(Shutdown::Write)
    })?;
    // Not `io::copy`, which would leave a part of a line in a standard stream's buffer.
    let mut buffer = [0; 32 << 10];
    while let length @ 1.. = far.read(&mut buffer)? {
        output.write_all(&buffer[..length])?;
        output.flush()?;
    }
    Ok(())
}
