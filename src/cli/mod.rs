//! The command line: its arguments, and one file for each subcommand.

mod check;
mod ctl;
mod diff;
mod drive;
mod fork;
mod new;
mod output;
mod progress;
mod resume;
mod run;
mod runs;
mod show;
mod tap;
mod trial;
mod watch;
mod why;

use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::{Config, Environment, Secrets};
use crate::engine::Setup;
use crate::runtime::Refusal;

/// An exit code, or bad usage found before anything was spent.
type Exit = Result<u8, Refusal>;

const NAMES: &str =
    "SWARM is a file or a bundled swarm. RUN is a recording's path, a run id, a bundled recording or `last`.
POINT is an event number, or STEP#N: just before the Nth start of that step.

Exit codes: 0 finished, 1 held by an error, 2 bad usage, 3 held for a decision, 130 or 143 stopped by a signal.

Example:
  swarm-tui demo";

/// A terminal observatory and debugger for live swarms of LLM agents. With no subcommand it opens the launcher.
#[derive(Parser)]
#[command(name = "swarm-tui", version, after_help = NAMES)]
pub struct Arguments {
    #[command(subcommand)]
    subcommand: Option<Sub>,
}

#[derive(Subcommand)]
enum Sub {
    /// Watch and steer a live swarm with scripted replies; needs no key
    #[command(after_help = "Example:\n  swarm-tui demo")]
    Demo(run::Demo),
    /// Run a swarm
    #[command(
        after_help = "Examples:\n  swarm-tui run review-loop -i topic=tea --script\n  swarm-tui run mine.yaml -i doc=@notes.md -x 'break draft'"
    )]
    Run(run::Run),
    /// Go on with a run, in the same recording
    #[command(after_help = "Example:\n  swarm-tui resume last -x 'limit cost 10'")]
    Resume(resume::Resume),
    /// Go on from a point of a run, paying only for the calls that change
    #[command(after_help = "Example:\n  swarm-tui fork last --at draft#2 -x 'system writer Write plainly.'")]
    Fork(fork::Fork),
    /// Run one step of a recording alone, and compare the results
    #[command(
        after_help = "Example:\n  swarm-tui try last --at review --repeat 3 -x 'model reviewer openai/gpt-6.2-sol'"
    )]
    Try(trial::Try),
    /// Play a recording; it runs nothing and calls nothing
    #[command(after_help = "Example:\n  swarm-tui replay endless-review")]
    Replay(watch::Watch),
    /// Open the screen of a run that is live in another process
    #[command(after_help = "Example:\n  swarm-tui attach last")]
    Attach(watch::Watch),
    /// Give one command to a run that is live in another process
    #[command(after_help = ctl::help())]
    Ctl(ctl::Ctl),
    /// Report on a run
    #[command(
        after_help = "Examples:\n  swarm-tui show last --json | jq .total\n  swarm-tui show last --html > run.html"
    )]
    Show(show::Show),
    /// Say what a run waits for, what looks wrong, and what would mend it
    #[command(after_help = "Example:\n  swarm-tui why endless-review")]
    Why(why::Why),
    /// Show where two runs part, and what differed
    #[command(after_help = "Example:\n  swarm-tui diff before.jsonl last")]
    Diff(diff::Diff),
    /// Observe and steer the model calls of any program
    #[command(after_help = "Example:\n  swarm-tui tap -- python app.py")]
    Tap(tap::Tap),
    /// Report every mistake in a swarm file
    #[command(after_help = "Example:\n  swarm-tui check mine.yaml")]
    Check(check::Check),
    /// Copy a bundled swarm here, to edit
    #[command(after_help = "Examples:\n  swarm-tui new review-loop\n  swarm-tui new mine --from vote")]
    New(new::New),
    /// List your runs with their figures
    #[command(after_help = "Example:\n  swarm-tui runs --json | jq 'map(.cost_usd) | add'")]
    Runs(runs::Runs),
    /// Print the JSON Schema of a swarm file
    #[command(after_help = "Example:\n  swarm-tui schema > swarm.schema.json")]
    Schema,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  swarm-tui completions zsh > ~/.zfunc/_swarm-tui")]
    Completions { shell: clap_complete::Shell },
}

/// The person's settings and keys, with the encoders that the engine is handed.
pub fn setup_with(config: Config, env: Environment) -> Setup {
    let secrets = Arc::new(Secrets::new(&config, &env));
    let (config, env) = (Arc::new(config), Arc::new(env));
    Setup { config, env, secrets, encode: crate::provider::encode, amend: crate::tap::amend }
}

fn setup() -> Result<Setup, String> {
    Ok(setup_with(Config::load()?, Environment::load("".as_ref())?))
}

fn schema() -> String {
    format!("{:#}\n", crate::swarm::keys::json_schema())
}

pub fn main() -> u8 {
    crate::runtime::make_room_for_connections();
    let exit = match Arguments::parse().subcommand {
        None => watch::launcher(),
        Some(Sub::Demo(demo)) => demo.run(),
        Some(Sub::Run(run)) => run.run(),
        Some(Sub::Resume(resume)) => resume.run(),
        Some(Sub::Fork(fork)) => fork.run(),
        Some(Sub::Try(trial)) => trial.run(),
        Some(Sub::Replay(watch)) => watch.replay(),
        Some(Sub::Attach(watch)) => watch.attach(),
        Some(Sub::Ctl(ctl)) => ctl.run(),
        Some(Sub::Show(show)) => show.run(),
        Some(Sub::Why(why)) => why.run(),
        Some(Sub::Diff(diff)) => diff.run(),
        Some(Sub::Tap(tap)) => tap.run(),
        Some(Sub::Check(check)) => check.run(),
        Some(Sub::New(new)) => new.run(),
        Some(Sub::Runs(runs)) => runs.run(),
        Some(Sub::Schema) => output::print([schema()]),
        Some(Sub::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "swarm-tui", &mut script);
            output::print([String::from_utf8_lossy(&script)])
        }
    };
    exit.unwrap_or_else(|refusal| {
        let said = refusal.to_string();
        output::tell(&if said.starts_with("error") { said } else { format!("error: {said}") });
        2
    })
}
