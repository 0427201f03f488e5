//! Moving unpacked packages into one runtime, which conda calls a prefix.
//!
//! Anyone can publish a package, so every path is opened beneath a [`Dir`], which no link can leave.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, PermissionsExt};
use lnk_agent::untrusted::{self, Node};
use rattler_conda_types::package::{EntryPoint, FileMode, PathType, PathsEntry};

use super::package::Package;
use super::relocate;

/// The commands of each package.
pub(super) type Commands = BTreeMap<String, Vec<String>>;

/// Fills `folder`, which will be renamed to `final_path`. A later package's file replaces an
/// earlier one's. No package's own script runs.
pub(super) fn assemble(
    packages: &[Package],
    folder: &Path,
    final_path: &str,
) -> io::Result<Commands> {
    fs_err::create_dir_all(folder)?;
    let prefix = Prefix {
        dir: Dir::open_ambient_dir(folder, ambient_authority())?,
        folder,
        final_path,
        python: packages.iter().find_map(Python::of),
    };
    let mut commands = Commands::new();
    for package in packages {
        let name = package.index.name.as_normalized();
        let added = prefix.add(package).map_err(|it| about(name, &it))?;
        let in_bin = added
            .iter()
            .filter_map(|it| it.strip_prefix("bin").ok()?.to_str());
        commands.insert(name.into(), in_bin.map(String::from).collect());
    }
    // Only now, since one package's link may lead through another's.
    untrusted::walk(folder, &mut |path, node| match node {
        Node::Link(_) => prefix.dir.try_exists(path).map_err(|it| about(path, &it)),
        Node::Unreadable => Err(untrusted::unreadable(path)),
        _ => Ok(true),
    })?;
    Ok(commands)
}

fn about(path: impl AsRef<Path>, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{:?}: {error}", path.as_ref()))
}

/// Where the packages go that are for any Python.
struct Python {
    program: String,
    site_packages: PathBuf,
}

impl Python {
    fn of(Package { index, .. }: &Package) -> Option<Self> {
        let version = (index.name.as_normalized() == "python").then_some(&index.version)?;
        let name = version
            .as_major_minor()
            .map(|(major, minor)| format!("python{major}.{minor}"))?;
        let site_packages = index.python_site_packages_path.clone();
        Some(Self {
            program: format!("bin/{name}"),
            site_packages: site_packages
                .unwrap_or(format!("lib/{name}/site-packages"))
                .into(),
        })
    }

    fn place_of(&self, path: &Path) -> PathBuf {
        let moved = |from: &str, to: &Path| Some(to.join(path.strip_prefix(from).ok()?));
        moved("site-packages", &self.site_packages)
            .or_else(|| moved("python-scripts", Path::new("bin")))
            .unwrap_or_else(|| path.into())
    }
}

struct Prefix<'a> {
    dir: Dir,
    folder: &'a Path,
    final_path: &'a str,
    python: Option<Python>,
}

impl Prefix<'_> {
    /// Returns the paths that it made.
    fn add(&self, package: &Package) -> io::Result<Vec<PathBuf>> {
        let source = Dir::open_ambient_dir(&package.folder, ambient_authority())?;
        let no_python = || io::Error::other("it needs Python, which is not among the packages");
        let python = package.index.noarch.is_python();
        let python = python
            .then(|| self.python.as_ref().ok_or_else(no_python))
            .transpose()?;
        let mut added = Vec::new();
        for entry in &package.paths {
            let path = &entry.relative_path;
            let place = python.map_or_else(|| path.clone(), |it| it.place_of(path));
            self.place(&source, entry, &place)
                .map_err(|it| about(path, &it))?;
            added.push(place);
        }
        if let Some(python) = python {
            let program = format!("{}/{}", self.final_path, python.program);
            for entry_point in &package.entry_points {
                let place = Path::new("bin").join(&entry_point.command);
                self.write(&place, script(&program, entry_point).as_bytes(), 0o755)?;
                added.push(place);
            }
        }
        Ok(added)
    }

    fn place(&self, source: &Dir, entry: &PathsEntry, place: &Path) -> io::Result<()> {
        let path = &entry.relative_path;
        let built_in = entry.prefix_placeholder.as_ref();
        match (
            entry.path_type,
            built_in.filter(|it| !it.placeholder.is_empty()),
        ) {
            (PathType::Directory, _) => self.dir.create_dir_all(place),
            (PathType::HardLink, Some(built_in)) => {
                let (old, placeholder) = (source.read(path)?, &built_in.placeholder);
                let mode = source.metadata(path)?.permissions().mode();
                if built_in.file_mode == FileMode::Text {
                    let new = relocate::text(&old, placeholder, self.final_path);
                    return self.write(place, &new, mode);
                }
                let new = relocate::binary(old, placeholder, self.final_path)?;
                self.write(place, &new, mode)?;
                self.sign_again(place, &new)
            }
            // Listed twice, or in two cases where the file system ignores case.
            _ if source.symlink_metadata(path).is_err() && self.dir.exists(place) => Ok(()),
            _ => {
                self.make_room(place)?;
                source.rename(path, &self.dir, place)
            }
        }
    }

    /// A new file, since the old one may have other names.
    fn write(&self, place: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
        self.make_room(place)?;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(mode);
        self.dir.open_with(place, &options)?.write_all(contents)
    }

    fn make_room(&self, place: &Path) -> io::Result<()> {
        self.dir.create_dir_all(place.parent().unwrap_or(place))?;
        untrusted::remove_in(&self.dir, place)
    }

    /// macOS does not run a program that has changed since it was signed.
    fn sign_again(&self, place: &Path, contents: &[u8]) -> io::Result<()> {
        const MACH_O: [[u8; 4]; 2] = [0xfeed_facf_u32.to_le_bytes(), 0xcafe_babe_u32.to_be_bytes()];
        if !cfg!(target_os = "macos") || !MACH_O.iter().any(|it| contents.starts_with(it)) {
            return Ok(());
        }
        let signed = Command::new("/usr/bin/codesign")
            .args(["--force", "--sign", "-"])
            .arg("--preserve-metadata=identifier,entitlements,requirements")
            .arg(self.folder.join(place))
            .output()?;
        match signed.status.success() {
            true => Ok(()),
            false => Err(io::Error::other(String::from_utf8_lossy(&signed.stderr))),
        }
    }
}

/// Parsing has checked that the module and the function are dotted names.
fn script(python: &str, entry_point: &EntryPoint) -> String {
    let EntryPoint {
        module, function, ..
    } = entry_point;
    let (shebang, imported) = (relocate::shebang(python, ""), function.split('.').next());
    let imported = imported.unwrap_or(function);
    format!(
        "{shebang}\nimport sys\n\nfrom {module} import {imported}\n\n\
         if __name__ == '__main__':\n    sys.exit({function}())\n"
    )
}
