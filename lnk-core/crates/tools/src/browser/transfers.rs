//! Files on their way between the agent's Home and the browser, neither of which can see the other.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use lnk_agent::untrusted::{self, safe_name};
use serde::Deserialize;

use super::error::BrowserError;

pub const MAX_FILE_BYTES: u64 = 1_000_000_000;
const MAX_UPLOADS: usize = 20;
const DOWNLOADS: &str = "Downloads";
const SCREENSHOTS: &str = "Screenshots";

/// As the driver reports it. One with neither `file` nor `failure` is still under way.
#[derive(Deserialize)]
pub struct Download {
    /// What the site calls it.
    name: String,
    file: Option<String>,
    failure: Option<String>,
}

/// Its methods wait for the disk.
#[derive(Clone)]
pub struct Transfers {
    /// The browser can write here.
    folder: PathBuf,
    home: PathBuf,
}

impl Transfers {
    pub fn new(folder: PathBuf, home: PathBuf) -> io::Result<Self> {
        let transfers = Self { folder, home };
        transfers.clear()?;
        fs_err::create_dir(&transfers.folder)?;
        Ok(transfers)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn clear(&self) -> io::Result<()> {
        untrusted::remove_tree(&self.folder)
    }

    /// A name that nothing in the folder has.
    pub fn new_name() -> String {
        hex::encode(rand::random::<[u8; 8]>())
    }

    /// Copies files from Home, and returns their paths in the folder. They stay until the browser
    /// stops, since Chromium reads a file only when its form is sent.
    pub fn stage(&self, files: &[String]) -> Result<Vec<String>, BrowserError> {
        if files.len() > MAX_UPLOADS {
            let cause = io::Error::other(format!("the limit is {MAX_UPLOADS}"));
            return Err(BrowserError::Upload(
                format!("{} files", files.len()),
                cause,
            ));
        }
        let stage = |file: &String| {
            self.stage_one(Path::new(file))
                .map_err(|cause| BrowserError::Upload(file.clone(), cause))
        };
        files.iter().map(stage).collect()
    }

    fn stage_one(&self, path: &Path) -> io::Result<String> {
        let contents = open(&self.home, path.strip_prefix(&self.home).unwrap_or(path))?;
        let (folder, name) = (Self::new_name(), safe_name(&path.to_string_lossy()));
        let staged = untrusted::keep(&self.folder, &folder, &name, contents)?;
        let name = staged.file_name().unwrap_or_default().display();
        Ok(format!("{folder}/{name}"))
    }

    /// Moves a finished download into Home. Returns a sentence on what has become of it.
    pub fn deliver(&self, download: &Download) -> String {
        let name = safe_name(&download.name);
        let failed = |cause: &str| format!("The download of {name} failed: {cause}.");
        match (&download.file, &download.failure) {
            (_, Some(cause)) => failed(&lnk_agent::text::excerpt(cause, 100)),
            (Some(file), None) => match self.move_home(file, DOWNLOADS, &name) {
                Ok(path) => format!("Downloaded {}", path.display()),
                Err(error) => failed(&link_plugin::describe(&error)),
            },
            (None, None) => format!("Still downloading {name}; `link browser show` waits for it."),
        }
    }

    pub fn deliver_screenshot(&self, file: &str) -> io::Result<PathBuf> {
        let name = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S.png");
        self.move_home(file, SCREENSHOTS, &name.to_string())
    }

    fn move_home(&self, file: &str, folder: &str, name: &str) -> io::Result<PathBuf> {
        // One plain name, so that removing it follows no link.
        let file = safe_name(file);
        let kept = open(&self.folder, file.as_ref())
            .and_then(|contents| untrusted::keep(&self.home, folder, name, contents));
        untrusted::remove_tree(&self.folder.join(file))?;
        kept
    }
}

fn open(root: &Path, relative: &Path) -> io::Result<impl Read + use<>> {
    let file = untrusted::open_beneath(root, relative)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        let megabytes = MAX_FILE_BYTES / 1_000_000;
        return Err(io::Error::other(format!(
            "it is larger than the limit of {megabytes} MB"
        )));
    }
    Ok(file.take(MAX_FILE_BYTES))
}
