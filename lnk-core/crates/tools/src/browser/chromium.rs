//! Finding the machine's Chrome or Chromium.

use std::env;
use std::path::{Path, PathBuf};

use lnk_agent::Layout;

/// Names the one executable to use.
const VARIABLE: &str = "LNK_BROWSER";
/// These come first: they start faster, and need no Unix socket, which the basic tier may lack.
const HEADLESS_SHELLS: [&str; 3] = [
    "/usr/lib/chromium/chromium-headless-shell",
    "/usr/lib64/chromium-browser/headless_shell",
    "/usr/local/bin/chrome-headless-shell",
];
/// The programs themselves. The scripts on `PATH` read settings that a sandbox lacks, or start a snap.
const BROWSERS: [&str; 8] = [
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
    "/opt/google/chrome/chrome",
    "/opt/microsoft/msedge/msedge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
];
const PLAYWRIGHT_CACHE: &str = if cfg!(target_os = "macos") {
    "Library/Caches/ms-playwright"
} else {
    ".cache/ms-playwright"
};

/// The best first.
pub fn executables(layout: &Layout) -> Vec<PathBuf> {
    let candidates = match env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        Some(chosen) => vec![chosen.into()],
        None => [
            HEADLESS_SHELLS.map(PathBuf::from).into(),
            playwrights_shells(&layout.user_home),
            BROWSERS.map(PathBuf::from).into(),
        ]
        .concat(),
    };
    let found = candidates.iter().filter_map(|it| it.canonicalize().ok());
    found.filter(|path| path.is_file()).collect()
}

/// What a sandbox must read to run `executable`, beyond the system's folders.
pub fn installation(executable: &Path) -> Option<PathBuf> {
    let is_app = |folder: &&Path| folder.extension().is_some_and(|it| it == "app");
    let beside = executable.parent()?;
    // A script may lie anywhere, such as directly in the user's home.
    let own_folder = beside.join("icudtl.dat").exists().then_some(beside);
    let whole = executable.ancestors().find(is_app).or(own_folder);
    (!executable.starts_with("/usr")).then(|| whole.unwrap_or(executable).into())
}

/// The command that installs a headless shell. `bundle` holds Playwright.
pub fn install_command(bundle: &Path) -> String {
    let release = fs_err::read_to_string("/etc/os-release").unwrap_or_default();
    let system = release.lines().find_map(|line| line.strip_prefix("ID="));
    match system.map(|id| id.trim_matches('"')) {
        Some("debian") => "sudo apt install chromium-headless-shell".into(),
        Some("fedora") => "sudo dnf install chromium-headless".into(),
        Some("arch") => "sudo pacman -S chromium".into(),
        // Ubuntu's Chromium is a snap, which cannot start inside another sandbox.
        _ => {
            let quoted =
                |path| shell_words::quote(&bundle.join(path).to_string_lossy()).into_owned();
            let [node, cli] = [
                "runtime/bin/node",
                "app/node_modules/playwright-core/cli.js",
            ]
            .map(quoted);
            format!("{node} {cli} install --with-deps chromium-headless-shell")
        }
    }
}

/// What [`install_command`] leaves, the newest first.
fn playwrights_shells(user_home: &Path) -> Vec<PathBuf> {
    let folders = |parent: PathBuf| {
        let entries = fs_err::read_dir(parent).into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    };
    let builds = folders(user_home.join(PLAYWRIGHT_CACHE)).flat_map(folders);
    let mut shells = Vec::from_iter(builds.map(|build| build.join("chrome-headless-shell")));
    shells.sort_by(|a, b| b.cmp(a));
    shells
}
