//! The `lnk` command: arguments, the terminal and rendering, with a file for each subcommand.
//!
//! It must hold no rule of the product: each command calls an operation of `lnk-core`.

mod activity;
mod adopt;
mod args;
mod browser;
mod chat;
mod check;
mod completions;
mod config;
mod connect;
mod console;
mod context;
mod create;
mod delete;
mod detached;
mod doctor;
mod exec;
mod export;
mod files;
mod harness;
mod link;
mod link_browser;
mod link_web;
mod logs;
mod memory;
mod need;
mod plugin;
mod port;
mod program;
mod provider;
mod push;
mod schedule;
mod secret;
mod service;
mod share;
mod skill;
mod start;
mod status;
mod strays;
mod suggest;
mod switch;
mod tool;
mod uninstall;
mod up;
mod usage;
mod web;

use std::env;
use std::process::ExitCode;

use lnk_agent::{Layout, Name, Report, scratch};
use lnk_core::{Context, editor, lifecycle};

use self::args::{AgentCommand, Command};
use self::console::Console;

/// As clap ends on a mistake in the arguments.
const USAGE_ERROR: u8 = 2;

type Outcome = Result<ExitCode, Report>;

/// What every command is given.
struct Invocation {
    layout: Layout,
    name: Name,
    console: Console,
}

impl Invocation {
    fn context(&self) -> Context<'_> {
        Context {
            layout: &self.layout,
            name: &self.name,
            ui: &self.console,
        }
    }
}

pub fn main() -> ExitCode {
    // `lnk` runs itself in these roles, each of which needs a process that has done nothing yet.
    let mut words = env::args_os().skip(1);
    match words.next().as_deref().and_then(|word| word.to_str()) {
        Some(lnk_harness::sandbox::LAUNCHER) => sandbox_profiles::launcher_main(),
        Some(lnk_harness::link_script::COMMAND) => return crate::link::main(),
        Some(lnk_harness::shell::CONNECT) => return port::connect(words.next(), words.next()),
        Some(lnk_core::doctor::PROBE) => return doctor::probe(words.next()),
        Some(lnk_supervisor::DETACHED) => return detached::run(words.next(), words.next()),
        _ => {}
    }

    let args = match suggest::parse_args() {
        Ok(args) => args,
        Err(code) => return code,
    };
    let console = Console {
        json: args.json,
        yes: args.yes,
        agent: args.agent.clone(),
    };
    let outcome = block_on(async {
        let call = Invocation {
            layout: Layout::from_env()?,
            name: args.agent,
            console: console.clone(),
        };
        dispatch(&call, args.command).await
    });
    outcome.unwrap_or_else(|report| {
        console.error(&report);
        ExitCode::FAILURE
    })
}

async fn dispatch(call: &Invocation, command: Command) -> Outcome {
    scratch::clear_abandoned(&call.layout);
    let command = match command {
        Command::Web(args) => return web::run(call, args).await,
        Command::Doctor => return doctor::run(call).await,
        Command::Uninstall => return uninstall::run(call).await,
        Command::Up(command) => return up::run(call, command).await,
        Command::Plugin(command) => return plugin::run(call, command).await,
        Command::Provider(command) => return provider::run(call, command).await,
        Command::Completions { shell } => return completions::print(call, shell),
        Command::Man { folder } => return completions::write_man_pages(call, &folder),
        Command::Agent(command) => command,
    };
    // Their stderr is another program's.
    let is_quiet = matches!(command, AgentCommand::Acp | AgentCommand::Exec(_));
    if matches!(
        command,
        AgentCommand::Start(_) | AgentCommand::Status | AgentCommand::Context { .. }
    ) {
        lifecycle::warn_of_misnamed(call.context());
    }
    let outcome = dispatch_to_agent(call, command).await;
    if !is_quiet {
        lifecycle::show_notices(call.context());
    }
    outcome
}

async fn dispatch_to_agent(call: &Invocation, command: AgentCommand) -> Outcome {
    match command {
        AgentCommand::Start(args) => start::start(call, args).await,
        AgentCommand::Stop => start::stop(call).await,
        AgentCommand::Restart => start::restart(call).await,
        AgentCommand::Status => status::status(call).await,
        AgentCommand::List => status::list(call).await,
        AgentCommand::Logs(args) => logs::run(call, args).await,
        AgentCommand::Chat(args) => chat::run(call, args).await,
        AgentCommand::Connect(args) => connect::connect(call, args).await,
        AgentCommand::Disconnect { service } => connect::disconnect(call, service).await,
        AgentCommand::Context { full } => context::run(call, full).await,
        AgentCommand::Use(args) => switch::run(call, args).await,
        AgentCommand::Memory(command) => memory::run(call, command).await,
        AgentCommand::Activity(args) => activity::run(call, args),
        AgentCommand::Undo { turn } => files::undo(call, turn).await,
        AgentCommand::Files(command) => files::run(call, command).await,
        AgentCommand::Usage(args) => usage::run(call, &args),
        AgentCommand::Schedule(command) => schedule::run(call, command).await,
        AgentCommand::Service(command) => service::run(call, command).await,
        AgentCommand::Share(command) => share::run(call, command).await,
        AgentCommand::Program(command) => program::run(call, command).await,
        AgentCommand::Skill(command) => skill::run(call, command).await,
        AgentCommand::Tool(command) => tool::run(call, command).await,
        AgentCommand::Secret(command) => secret::run(call, command).await,
        AgentCommand::Browser(command) => browser::run(call, command).await,
        AgentCommand::Acp => {
            editor::serve(call.context(), tokio::io::stdin(), tokio::io::stdout()).await?;
            Ok(ExitCode::SUCCESS)
        }
        AgentCommand::Exec(args) => exec::run(call, args).await,
        AgentCommand::Port(command) => port::run(call, command).await,
        AgentCommand::Config(command) => config::run(call, command).await,
        AgentCommand::Create(args) => create::run(call, args).await,
        AgentCommand::Delete(args) => delete::run(call, args).await,
        AgentCommand::Export(args) => export::run(call, args).await,
        AgentCommand::Push(args) => push::run(call, args).await,
        AgentCommand::Harness(command) => harness::run(call, command).await,
    }
}

fn block_on<T>(command: impl Future<Output = Result<T, Report>>) -> Result<T, Report> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Report::io)?;
    let outcome = runtime.block_on(command);
    // A thread may still be reading the terminal, or waiting for a sandbox that ends with `lnk`.
    runtime.shutdown_background();
    outcome
}
