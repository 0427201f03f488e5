//! Fetching a skill with the owner's `git`. Nothing is checked out, so no hook, filter or
//! submodule of the repository's has any effect.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use link_plugin::files;
use lnk_agent::sync::unblock;
use lnk_agent::text::excerpt;
use lnk_agent::unpack::{self, Links};

use super::contents::{Contents, LIMITS, skill_root};
use super::error::SkillError;
use super::source::Repository;

const TIME_LIMIT: Duration = Duration::from_secs(300);
/// Overrides the repository's own, by which an archive could differ from what its readers see.
const ATTRIBUTES: &str =
    "* -export-ignore -export-subst -filter -ident -text -working-tree-encoding\n";
/// What an anonymous `git` needs to be found, and to reach the web from this machine.
const KEPT_VARIABLES: [&str; 9] = [
    "PATH",
    "GIT_EXEC_PATH",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

#[derive(Clone, Copy)]
pub(super) enum Access {
    /// With the owner's settings and credentials.
    Owner,
    /// Only what anyone can fetch over HTTPS.
    Anonymous,
}

/// Returns the skill, the name of its folder, and the commit. `scratch` must be empty.
pub(super) async fn fetch(
    repository: &Repository,
    access: Access,
    scratch: &Path,
) -> Result<(Contents, String, String), SkillError> {
    let Repository {
        url,
        revision,
        path,
        ..
    } = repository;
    let bare = scratch.join("repository");
    run(git(&bare), &["init", "--quiet", "--bare", "--template="]).await?;
    files::write(&bare.join("info/attributes"), ATTRIBUTES)?;
    let fetcher = match access {
        Access::Owner => git(&bare),
        Access::Anonymous => anonymous_git(&bare),
    };
    run(
        fetcher,
        &[
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--",
            url,
            revision,
        ],
    )
    .await?;
    let commit = run(git(&bare), &["rev-parse", "FETCH_HEAD^{commit}"]).await?;
    let commit = commit.trim();

    let listing = run(git(&bare), &["ls-tree", "-r", "-z", "--name-only", commit]).await?;
    let listed = listing.split('\0').map(Path::new);
    let root = skill_root(listed.filter(|file| file.starts_with(path)))?;
    let mut archive = git(&bare);
    archive.args(["archive", "--format=tar.gz"]);
    archive.arg(format!("{commit}:{}", root.display()));
    let unpacked = scratch.join("unpacked");
    let contents = unblock(move || unpack(archive, &unpacked)).await?;

    let whole = url.trim_end_matches('/').trim_end_matches(".git");
    let name = root.file_name().and_then(|name| name.to_str());
    let name = name.or(whole.rsplit(['/', ':']).next()).unwrap_or_default();
    Ok((contents, name.into(), commit.into()))
}

fn unpack(mut archive: Command, into: &Path) -> Result<Contents, SkillError> {
    let mut git = archive
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let no_links = Links::Symbolic(|_, _| false);
    let unpacked = git.stdout.take().map(|stream| {
        unpack::tree(stream, into, LIMITS, no_links, |_, _| {
            Ok::<_, SkillError>(true)
        })
    });
    // Its pipe is closed by now, so it ends even if it had more to write.
    git.wait()?;
    unpacked.transpose()?;
    Contents::of_folder(into)
}

fn git(bare: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("--git-dir")
        .arg(bare)
        .args(["-c", "maintenance.auto=false", "-c", "gc.auto=0"])
        .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")
        .env("GIT_TERMINAL_PROMPT", "0")
        .env_remove("GIT_WORK_TREE")
        .stdin(Stdio::null());
    git
}

fn anonymous_git(bare: &Path) -> Command {
    let kept = std::env::vars_os().filter(|(name, _)| {
        KEPT_VARIABLES
            .iter()
            .any(|it| name.eq_ignore_ascii_case(it))
    });
    let mut git = git(bare);
    git.args(["-c", "credential.helper="])
        .env_clear()
        .envs(kept)
        // A home with no `.gitconfig` and no `.netrc`.
        .env("HOME", bare)
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_ALLOW_PROTOCOL", "https")
        .env("GIT_TERMINAL_PROMPT", "0");
    git
}

async fn run(git: Command, args: &[&str]) -> Result<String, SkillError> {
    let mut git = tokio::process::Command::from(git);
    let ended = tokio::time::timeout(TIME_LIMIT, git.args(args).kill_on_drop(true).output());
    match ended.await {
        Err(_) => Err(SkillError::Git("it took more than five minutes".into())),
        Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => Err(SkillError::NoGit),
        Ok(Err(error)) => Err(error.into()),
        Ok(Ok(output)) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        Ok(Ok(output)) => {
            let report = String::from_utf8_lossy(&output.stderr);
            Err(SkillError::Git(excerpt(&report, 400)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_anonymous_git_has_no_settings_and_only_https() {
        let scratch = tempfile::tempdir().unwrap();
        let url = format!("file://{}/absent", scratch.path().display());
        let repository = Repository::parse(&url).unwrap();
        let fetched = fetch(&repository, Access::Anonymous, scratch.path()).await;
        assert!(matches!(fetched, Err(SkillError::Git(it)) if it.contains("not allowed")));

        let git = anonymous_git(&scratch.path().join("repository"));
        let settings = run(git, &["config", "--list", "--show-scope"])
            .await
            .unwrap();
        let is_links = |line: &str| line.starts_with("local") || line.starts_with("command");
        assert!(settings.lines().all(is_links), "{settings}");
    }
}
