//! What `run`, `resume`, `fork` and `tap` share: opening commands, the choice of screen or headless, and the exit code.

use std::io::IsTerminal;
use std::path::Path;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::Exit;
use super::output::{self, quoted, tell};
use super::progress::Progress;
use crate::run::{Standing, State, Wait};
use crate::runtime::{self, Cause, Finish, Session, read_command};
use crate::swarm::value;
use crate::{insight, recording, text, tui};

#[derive(clap::Args, Default)]
pub struct Driving {
    /// No screen: the result on stdout, progress on stderr. Also when stdout is no terminal
    #[arg(long)]
    pub headless: bool,
    /// Headless, stay for `ctl` and `attach` when a person is needed, instead of exiting
    #[arg(long)]
    pub wait: bool,
    /// A command to apply before anything starts; may be repeated
    #[arg(short = 'x', value_name = "COMMAND")]
    pub commands: Vec<String>,
}

/// Calls `act` with each signal that should end the process. A file that outgrows its limit fails its write instead.
pub fn on_signals(act: impl Fn(i32) + Send + 'static) -> Result<(), String> {
    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP, SIGXFSZ]).map_err(|error| error.to_string())?;
    std::thread::spawn(move || signals.forever().filter(|signal| *signal != SIGXFSZ).for_each(act));
    Ok(())
}

/// Applies commands in order, and gives what is worth telling of them.
pub fn apply(session: &mut Session, commands: &[String]) -> Result<Vec<String>, String> {
    let apply_one = |line: &String| {
        let said = read_command(line).and_then(|command| session.command(command));
        said.map_err(|why| format!("-x {}: {why}", quoted(&text::clip(&session.setup.secrets.blanked(line), 60))))
    };
    let said = commands.iter().map(apply_one).collect();
    session.check_keys().and(said)
}

fn monthly_warning(session: &Session) -> Option<String> {
    let budget = session.setup.config.monthly_cost.filter(|_| session.state().header.script.is_none())?;
    let spent = recording::spent_this_month();
    (spent >= budget * 0.8).then(|| {
        format!(
            "warning: this month's runs have cost {} of your monthly_cost of {}",
            text::dollars(spent),
            text::dollars(budget)
        )
    })
}

impl Driving {
    pub fn has_screen(&self) -> bool {
        !self.headless && std::io::stdout().is_terminal()
    }

    /// `notice` is something that the person should know as the run starts.
    pub fn drive(&self, mut session: Session, notice: Option<String>) -> Exit {
        let said = apply(&mut session, &self.commands)?;
        let notices: Vec<String> = said.into_iter().chain(notice).chain(monthly_warning(&session)).collect();
        if self.has_screen() && !session.state().is_finished() {
            return screen(tui::Start::Live(Box::new(session), notices));
        }
        let handle = session.handle();
        on_signals(move |signal| handle.end(Cause::Signal(signal)))?;
        let path = session.open()?.map(Path::to_owned).unwrap_or_default();
        let state = session.state();
        if !state.is_finished() {
            let scripted = if state.header.script.is_some() { ", with scripted replies" } else { "" };
            tell(&format!("{}: run {}{scripted}, recorded in {}", state.header.name, state.header.id, path.display()));
        }
        notices.iter().for_each(|notice| tell(notice));
        let mut progress = Progress::new(state);
        session.observer = Some(Box::new(move |state, records| progress.note(state, records)));
        session.stays = self.wait;
        // The process is about to end, and freeing a large run piece by piece takes a while.
        conclude(&std::mem::ManuallyDrop::new(session.run()), &path)
    }
}

pub fn screen(start: tui::Start) -> Exit {
    if !std::io::stdout().is_terminal() {
        return Err("this needs a terminal; `show` and `why` report on a run without one".to_owned().into());
    }
    let setup = match &start {
        tui::Start::Live(session, _) => session.setup.clone(),
        _ => super::setup()?,
    };
    let screen = tui::Screen::new(start, setup.clone())?;
    on_signals(screen.on_signal())?;
    let closed = screen.run();
    let mut code = 0;
    for (finish, path) in &closed.runs {
        if runtime::plan_save(&finish.state, &setup).is_ok_and(|save| save.changes_a_file()) {
            tell(&format!(
                "Your edits are not in the swarm file. To keep them: {} -x save -x stop",
                resume_line(&finish.state, path)
            ));
        }
        code = conclude(finish, path)?;
    }
    closed.fault.iter().for_each(|fault| tell(&format!("error: {fault}")));
    Ok(closed.signal.map_or(code.max(closed.fault.is_some().into()), |signal| 128 + signal as u8))
}

fn print_result(state: &State) -> Exit {
    let result = state.result().cloned().unwrap_or_else(value::null);
    match result.as_str() {
        Some(text) if std::io::stdout().is_terminal() => output::print_line(text),
        Some(text) => output::exactly(|out| write!(out, "{text}{}", if text.ends_with('\n') { "" } else { "\n" })),
        None => output::print_json(&result),
    }
}

fn resume_line(state: &State, path: &Path) -> String {
    let in_data_folder = crate::config::data_folder().is_ok_and(|folder| path.starts_with(folder));
    let nearby = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path);
    let run = if in_data_folder { state.header.id.clone() } else { quoted(&nearby.to_string_lossy()) };
    format!("swarm-tui resume {run}")
}

/// The command that would go on with a run.
fn way_on(state: &State, path: &Path) -> String {
    let needs_a_word = |task: &crate::run::TaskId| match state.tasks[*task].wait() {
        Some(Wait::Error { cause, .. }) => *cause == crate::run::ErrorCause::CutProgram,
        wait => wait.is_some_and(|wait| wait.standing() == Standing::Held),
    };
    let remedy = insight::causes(state)
        .into_iter()
        .find(needs_a_word)
        .and_then(|task| insight::remedies(state, task).into_iter().next());
    resume_line(state, path) + &remedy.map(|remedy| format!(" -x {}", quoted(&remedy))).unwrap_or_default()
}

/// Says how a session ended, and gives its exit code.
fn conclude(Finish { state, cause }: &Finish, path: &Path) -> Exit {
    if let Cause::Broken(why) = cause {
        tell(&format!("error: {why}"));
        if !state.is_tapped() {
            tell(&format!("Nothing more was started. To go on: {}", way_on(state, path)));
            return Ok(1);
        }
    }
    if state.is_tapped() && state.result() != Some(&0.into()) {
        // The pane that held them has gone, and they are where a program says why it failed.
        state.output.iter().skip(state.output.len().saturating_sub(30)).for_each(|line| tell(line));
    }
    if state.is_finished() {
        let total = &state.total;
        let reused = if total.reused_calls > 0 { format!(" and {} reused", total.reused_calls) } else { String::new() };
        let (calls, tokens) = (text::counted(total.calls as usize, "call"), total.tokens_text());
        let scripted = if state.header.script.is_some() { " (scripted, so not charged)" } else { "" };
        tell(&format!(
            "finished in {}: {calls}{reused}, {tokens} tokens, cost {}{scripted}",
            text::span(state.now.ms),
            total.cost_text()
        ));
        insight::findings(state, false).iter().for_each(|finding| tell(&finding.to_string()));
        if !state.is_tapped() {
            return print_result(state);
        } else if state.tasks.len() == 1 {
            tell(
                "The program made no model call through the tap. Check that it reads OPENAI_BASE_URL or ANTHROPIC_BASE_URL: \
                  a base_url in its code, or load_dotenv(override=True), takes their place.",
            );
        }
        return Ok(state.result().and_then(|code| code.as_i64()).unwrap_or(1) as u8);
    }
    tell(&format!("\n{}", insight::why(state, false)));
    tell(&match (state.is_tapped(), cause) {
        (true, Cause::Idle) => "The program was ended. With --wait it stays for `ctl` and `attach`.".to_owned(),
        (true, _) => "The program was ended.".to_owned(),
        (false, _) => format!("To go on: {}", way_on(state, path)),
    });
    Ok(match cause {
        Cause::Signal(signal) => 128 + *signal as u8,
        _ if state.count(Standing::Failed) > 0 => 1,
        _ => 3,
    })
}
