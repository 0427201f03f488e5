use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use bzip2::read::BzEncoder;
use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::package::Package;
use super::prefix::{Commands, assemble};
use crate::tests::fixtures::Entry::{self, File, Symlink};
use crate::tests::fixtures::tar_gz;

const BUILT_IN: &str = "/built/in/placeholder";

fn tar(entries: &[Entry]) -> Vec<u8> {
    let mut tar = Vec::new();
    GzDecoder::new(&*tar_gz(entries))
        .read_to_end(&mut tar)
        .unwrap();
    tar
}

struct Runtime {
    dir: TempDir,
    packages: Vec<Package>,
}

impl Runtime {
    fn new() -> Self {
        Self {
            dir: tempfile::tempdir().unwrap(),
            packages: Vec::new(),
        }
    }

    fn folder(&self) -> std::path::PathBuf {
        self.dir.path().join("Zoë's runtime")
    }

    /// Adds a `.conda` whose index has these keys too. Each file that names [`BUILT_IN`] is listed so.
    fn with(mut self, name: &str, mut index: Value, entries: &[Entry]) -> Self {
        let paths = entries.iter().map(|entry| match *entry {
            File(path, text) if text.contains(BUILT_IN) => json!({
                "_path": path, "path_type": "hardlink",
                "file_mode": "text", "prefix_placeholder": BUILT_IN,
            }),
            Symlink(path, _) => json!({"_path": path, "path_type": "softlink"}),
            File(path, _) | Entry::HardLink(path, _) => {
                json!({"_path": path, "path_type": "hardlink"})
            }
        });
        let listed = index.get("listed").cloned().unwrap_or(paths.collect());
        let paths = json!({"paths_version": 1, "paths": listed}).to_string();
        let noarch = json!({"type": "python", "entry_points": ["run = tool:App.main"]});
        let link = json!({"noarch": noarch, "package_metadata_version": 1}).to_string();
        (index["name"], index["version"]) = (name.into(), "3.12.1".into());
        (index["build"], index["build_number"]) = ("0".into(), 0.into());
        let index = index.to_string();
        let about = [
            File("info/index.json", &index),
            File("info/paths.json", &paths),
            File("info/link.json", &link),
        ];

        let archive = self.dir.path().join("package.conda");
        let mut zip = zip::ZipWriter::new(fs_err::File::create(&archive).unwrap());
        for (part, entries) in [("pkg", entries), ("info", &about)] {
            let options = zip::write::SimpleFileOptions::default();
            zip.start_file(format!("{part}-{name}.tar.zst"), options)
                .unwrap();
            zip.write_all(&zstd::encode_all(&*tar(entries), 1).unwrap())
                .unwrap();
        }
        zip.finish().unwrap();
        let package = Package::unpack(&archive, &self.dir.path().join(name));
        self.packages.push(package.unwrap());
        self
    }

    fn assemble(&self) -> io::Result<Commands> {
        let folder = self.folder();
        assemble(&self.packages, &folder, folder.to_str().unwrap())
    }
}

#[test]
fn packages_become_one_runtime_that_knows_its_own_path() {
    let python = format!("#!/bin/sh\necho \"{BUILT_IN}\" \"$2\"; grep import \"$1\"");
    let runtime = Runtime::new()
        .with(
            "python",
            json!({}),
            &[
                File("bin/python3.12", &python),
                File("lib/old/inner", "replaced"),
                File("lib/twice", "first"),
                File("lib/twice", "second"),
                Symlink("lib64", "lib"),
            ],
        )
        .with(
            "tool",
            json!({"noarch": "python"}),
            &[
                File("site-packages/tool.py", "code"),
                File("python-scripts/helper", ""),
                File("lib64/old", "new"),
                Symlink("bin/alias", "python3.12"),
            ],
        );

    let commands = runtime.assemble().unwrap();

    assert_eq!(
        json!(commands),
        json!({"python": ["python3.12"], "tool": ["helper", "alias", "run"]})
    );
    let folder = runtime.folder();
    let read = |path| fs_err::read_to_string(folder.join(path)).unwrap();
    assert_eq!(read("lib/python3.12/site-packages/tool.py"), "code");
    assert_eq!(read("lib/old"), "new");
    assert_eq!(read("lib/twice"), "second");
    assert!(folder.join("bin/alias").is_symlink());
    let mode = folder.join("lib/old").metadata().unwrap().permissions();
    assert_eq!(mode.mode() & 0o777, 0o755);
    // Through a shell, since another test's fork may still hold the new file open for writing.
    let mut run = Command::new("/bin/sh");
    let printed = run.arg(folder.join("bin/run")).arg("it").output().unwrap();
    assert_eq!(
        String::from_utf8(printed.stdout).unwrap(),
        format!(
            "{} it\nimport sys\nfrom tool import App\n",
            folder.display()
        )
    );
}

#[test]
fn no_package_reaches_outside_the_runtime() {
    let listing = |path: &str| {
        let entry = json!({
            "_path": path, "path_type": "hardlink", "file_mode": "text", "prefix_placeholder": "x",
        });
        json!({"listed": [entry]})
    };
    let up = [Symlink("up", "..")];
    let cases: [[(Value, &[Entry]); 2]; 6] = [
        [(json!({}), &up), (json!({}), &[])],
        [
            (json!({}), &up),
            (json!({}), &[File("up/outside", "changed")]),
        ],
        [
            (json!({}), &[Symlink("a", "b/..")]),
            (json!({}), &[Symlink("b", ".")]),
        ],
        [(listing("../../outside"), &[]), (json!({}), &[])],
        [
            (listing("copy"), &[Symlink("copy", "../../outside")]),
            (json!({}), &[]),
        ],
        [
            (json!({"python_site_packages_path": ".."}), &[]),
            (
                json!({"noarch": "python"}),
                &[File("site-packages/outside", "changed")],
            ),
        ],
    ];
    for (number, [(first, its_entries), (second, entries)]) in cases.into_iter().enumerate() {
        let runtime = Runtime::new();
        let outside = runtime.dir.path().join("outside");
        fs_err::write(&outside, "untouched").unwrap();
        let runtime = runtime
            .with("python", first, its_entries)
            .with("other", second, entries);
        assert!(runtime.assemble().is_err(), "case {number}");
        assert_eq!(fs_err::read_to_string(outside).unwrap(), "untouched");
    }
}

#[test]
fn an_old_package_installs_but_no_record_is_read_through_a_link() {
    let index = r#"{"name": "old", "version": "1", "build": "0", "build_number": 0}"#;
    let unpack = |runtime: &Runtime, record: Entry| {
        let entries = [
            record,
            File("info/files", "bin/old\n"),
            File("info/has_prefix", "/built text bin/old\n"),
            File("bin/old", "/built"),
        ];
        let (archive, tar) = (runtime.dir.path().join("old.tar.bz2"), tar(&entries));
        let mut packed = BzEncoder::new(&*tar, bzip2::Compression::fast());
        io::copy(&mut packed, &mut fs_err::File::create(&archive).unwrap()).unwrap();
        Package::unpack(&archive, &runtime.dir.path().join("old"))
    };
    let mut runtime = Runtime::new();
    let package = unpack(&runtime, File("info/index.json", index));
    runtime.packages.push(package.unwrap());
    runtime.assemble().unwrap();
    let installed = fs_err::read_to_string(runtime.folder().join("bin/old"));
    assert_eq!(installed.unwrap(), runtime.folder().to_str().unwrap());

    let runtime = Runtime::new();
    fs_err::write(runtime.dir.path().join("outside"), index).unwrap();
    assert!(unpack(&runtime, Symlink("info/index.json", "../../../outside")).is_err());
}
