//! The user's folders that the agent may use. Each operation returns all of them.

use std::path::{self, Path, PathBuf};

use lnk_agent::Agent;
use lnk_agent::config::{Share, in_home};

use crate::error::causes;
use crate::{Cause, Context, settings};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SharesError {
    #[error("{} is not a folder", .0.display())]
    #[diagnostic(code(invalid))]
    NotAFolder(PathBuf),
    #[error("{} is not shared", .0.display())]
    #[diagnostic(code(not_found), help("`lnk agent share list` shows the shares"))]
    NotShared(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(SharesError);

pub fn list(context: Context<'_>) -> Result<Vec<Share>, Cause> {
    Ok(context.agent()?.config()?.shares)
}

/// Replaces a share of the same folder.
pub async fn add(context: Context<'_>, wanted: Share) -> Result<Vec<Share>, SharesError> {
    let (agent, layout) = (context.agent()?, context.layout);
    let config = agent.config()?;
    let share = Share::resolve(layout, &wanted.path, wanted.read_only)?;
    if !share.path.is_dir() {
        return Err(SharesError::NotAFolder(wanted.path));
    }
    let mut shares = config.shares.clone();
    shares.retain(|other| in_home(layout, &other.path) != share.path);
    shares.push(share);
    Share::granted(layout, &shares)?;
    lnk_tools::check_apart(layout, &config.tools, &shares)?;
    Ok(save(context, &agent, &config.shares, shares).await?)
}

pub async fn remove(context: Context<'_>, folder: &Path) -> Result<Vec<Share>, SharesError> {
    let (agent, layout) = (context.agent()?, context.layout);
    let (before, given) = (agent.config()?.shares, in_home(layout, folder));
    let names = [path::absolute(&given), given.canonicalize(), Ok(given)].map(Result::ok);
    let mut shares = before.clone();
    shares.retain(|share| !names.contains(&Some(in_home(layout, &share.path))));
    if shares == before {
        return Err(SharesError::NotShared(folder.into()));
    }
    Ok(save(context, &agent, &before, shares).await?)
}

async fn save(
    context: Context<'_>,
    agent: &Agent,
    before: &[Share],
    shares: Vec<Share>,
) -> Result<Vec<Share>, Cause> {
    if shares != before {
        agent.config_file().set_list("shares", before, &shares)?;
        settings::apply(context, agent).await;
    }
    Ok(shares)
}
