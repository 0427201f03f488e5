//! Where Link keeps things.

use std::path::{self, PathBuf};
use std::{env, io};

use directories::BaseDirs;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum LayoutError {
    #[error("cannot tell where your home folder is")]
    #[diagnostic(code(not_found), help("set HOME"))]
    NoHome,
    #[error("{} is not a UTF-8 path, which harnesses need", .0.display())]
    #[diagnostic(code(invalid), help("set LNK_HOME to another folder"))]
    NotUtf8(PathBuf),
    #[error("cannot tell where Link's folders are")]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone)]
pub struct Layout {
    pub user_home: PathBuf,
    /// `~/Link`
    pub root: PathBuf,
    pub store: PathBuf,
    /// Outside `root`, so that a copy of that folder holds no key.
    pub secrets: PathBuf,
    /// The running `lnk`. Its plugins lie beside it.
    pub executable: PathBuf,
}

impl Layout {
    pub fn from_env() -> Result<Self, LayoutError> {
        let base = BaseDirs::new().ok_or(LayoutError::NoHome)?;
        let folder = |variable, default: PathBuf| {
            let chosen = env::var_os(variable).filter(|value| !value.is_empty());
            let folder = resolve(chosen.map_or(default, PathBuf::from))?;
            match folder.to_str() {
                Some(_) => Ok(folder),
                None => Err(LayoutError::NotUtf8(folder)),
            }
        };
        let root = folder("LNK_HOME", base.home_dir().join("Link"))?;
        Ok(Self {
            user_home: resolve(base.home_dir().into())?,
            store: folder("LNK_STORE", root.join("Store"))?,
            root,
            secrets: resolve(base.config_dir().join("lnk"))?,
            executable: env::current_exe()?.canonicalize()?,
        })
    }

    pub fn agents(&self) -> PathBuf {
        self.root.join("Agents")
    }

    /// The plugins that the user added, by the path without links that a sandbox needs.
    pub fn plugins(&self) -> PathBuf {
        let folder = self.root.join("Plugins");
        folder.canonicalize().unwrap_or(folder)
    }

    /// Harness releases that came with `lnk`, as in an image. Link installs nothing there.
    pub fn bundled_store(&self) -> PathBuf {
        self.executable.with_file_name("Store")
    }

    /// What commands have set aside instead of destroying it.
    pub fn saved(&self) -> PathBuf {
        self.root.join("Saved")
    }

    /// The archives of deleted agents.
    pub fn archives(&self) -> PathBuf {
        self.root.join("Archives")
    }

    /// The record of the ports that the dashboard and the agents' pages have used.
    pub fn ports(&self) -> PathBuf {
        self.root.join(".ports")
    }

    /// What the plugins beside `lnk` last printed.
    pub fn manifests(&self) -> PathBuf {
        self.root.join(".manifests")
    }
}

/// The absolute path without links, so that a folder has one name before and after it is made.
fn resolve(path: PathBuf) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(_), Some((parent, name))) => Ok(resolve(parent.into())?.join(name)),
        (resolved, _) => resolved,
    }
}
