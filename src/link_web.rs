//! The grammar of `link web`. A page is read here, inside the agent's sandbox.

use lnk_agent::Report;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a page's main text as Markdown
    Read(Read),
    /// Search the web
    Search {
        #[arg(required = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct Read {
    url: String,
    /// Which part of a long page
    #[arg(long, default_value_t = 1, value_name = "NUMBER")]
    part: usize,
}

pub fn read(Read { url, part }: &Read) -> Result<String, String> {
    let read = async { Ok(lnk_tools::web::read(url, *part).await?) };
    crate::block_on(read).map_err(|report: Report| report.to_string())
}
