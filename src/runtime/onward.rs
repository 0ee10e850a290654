//! Going on from a recording: a resume, a fork and a trial. Each refuses before it writes or spends.

use std::path::PathBuf;
use std::sync::Arc;

use super::start::{absolute, here, name_to_keep};
use super::{Session, unix_ms};
use crate::config::{Environment, Secrets};
use crate::engine::{Engine, Setup, Trial};
use crate::recording::{self, Recording, Timeline, Writer};
use crate::run::{Header, Paths, State};
use crate::{insight, tool};

/// Why a session was not made. The first two can be overcome by a person's word.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// With what the recording may do.
    #[error(
        "this recording was made elsewhere, and going on from it does what it says:\n{0}\nIf you trust it, add --trust."
    )]
    Untrusted(String),
    /// With the files and programs.
    #[error("{0}\nChoose --restore-files or --keep-files.")]
    FilesChanged(String),
    #[error("{0}")]
    Other(String),
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}

/// A recording that is about to be gone on from.
struct Origin {
    timeline: Timeline,
    paths: Paths,
    from_elsewhere: bool,
    setup: Setup,
}

fn origin(recording: &Recording, trust: bool, setup: Setup) -> Result<Origin, Refusal> {
    let timeline = Timeline::whole(recording.clone())?;
    let state = &timeline.head;
    if state.is_tapped() {
        return Err("a tapped program's recording only replays; run the program again under `tap --reuse`"
            .to_owned()
            .into());
    }
    let from_elsewhere = !recording::is_trusted(recording, timeline.end())?;
    // A bundled recording is part of this program, though none of its paths are this machine's.
    if from_elsewhere && !trust && recording.file().is_some() {
        return Err(Refusal::Untrusted(insight::reach(state)));
    }
    let mut paths = if from_elsewhere { Paths::default() } else { Paths::clone(&state.paths) };
    if from_elsewhere {
        paths.folder = here()?;
    } else if !paths.folder.is_dir() {
        return Err(format!("the run's working folder, {}, has gone", paths.folder.display()).into());
    }
    let env = if paths.folder == here()? { setup.env.clone() } else { Arc::new(Environment::load(&paths.folder)?) };
    let setup = Setup { secrets: Arc::new(Secrets::new(&setup.config, &env)), env, ..setup };
    Ok(Origin { timeline, paths, from_elsewhere, setup })
}

pub fn resume(recording: &Recording, trust: bool, setup: Setup) -> Result<Session, Refusal> {
    if recording.file().is_none() {
        let last = recording.load()?.now.event.to_string();
        return fork(recording, Fork { at: last, trust, files: Files::Keep, fresh: true, ..Fork::default() }, setup)
            .map(|(session, _)| session);
    }
    let mut writer = Writer::open(&recording.path)?;
    let Origin { timeline, paths, from_elsewhere, setup } = origin(recording, trust, setup)?;
    let (end, state) = (timeline.end(), timeline.head);
    let mut engine = Engine::new(state, setup.clone(), None);
    if engine.state().is_finished() {
        return Ok(Session::new(engine, setup, Box::new(|| Ok(None))));
    }
    engine.take_over(unix_ms(), paths, from_elsewhere);
    let recording = recording.clone();
    Ok(Session::new(engine, setup, Box::new(move || writer.go_on_from(&recording, end).map(|()| Some(writer)))))
}

/// What to do about files that agents wrote after the point of a fork.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Files {
    #[default]
    Ask,
    Restore,
    Keep,
}

#[derive(Clone, Debug, Default)]
pub struct Fork {
    pub at: String,
    pub swarm: Option<PathBuf>,
    pub fresh: bool,
    pub files: Files,
    pub trust: bool,
    pub record: Option<PathBuf>,
}

/// Also gives a list of the files and programs that came after the point, if any did.
pub fn fork(parent: &Recording, fork: Fork, setup: Setup) -> Result<(Session, String), Refusal> {
    let Origin { timeline, mut paths, from_elsewhere, setup } = origin(parent, fork.trust, setup)?;
    let point = timeline.head.point(&fork.at)?;
    let ((mut state, end), whole) = (timeline.cut_at(point.event), timeline.head);
    let (files, mut aftermath) = insight::aftermath(&whole, point.event, !from_elsewhere);
    if !files.is_empty() && fork.files == Files::Ask {
        return Err(Refusal::FilesChanged(aftermath));
    } else if state.is_finished() {
        return Err(format!("the run had finished by event {}; fork from an earlier point", point.event).into());
    }
    paths.source = Some(name_to_keep(parent));
    paths.swarm_file = fork.swarm.as_deref().map(absolute).or(paths.swarm_file);
    let parent_id = Some(whole.header.id.clone());
    let header = Header {
        id: recording::new_id(),
        started_unix_ms: unix_ms(),
        paths: paths.clone(),
        parent: parent_id,
        ..Header::clone(&state.header)
    };
    state.header = Arc::new(header.clone());
    let (mut engine, folder) = (Engine::new(state, setup.clone(), None), paths.folder.clone());
    engine.fork(fork.at, point.task.map(|task| whole.path(task)));
    engine.take_over(unix_ms(), paths, from_elsewhere);
    if !fork.fresh {
        engine.take_replies(&whole, point.event);
    }

    let files = if fork.files == Files::Restore { files } else { Vec::new() };
    let kept = crate::config::data_folder()?.join("replaced").join(&header.id);
    if !files.is_empty() {
        aftermath += &format!("\nwhat the files held before they were restored is in {}", kept.display());
    }
    let parent = parent.clone();
    let opener = move || {
        let mut writer = Writer::create(fork.record.as_deref(), &header)?;
        writer.inherit(&parent, end)?;
        files.iter().try_for_each(|(path, before)| tool::restore(&folder, path, before.as_deref(), &kept))?;
        Ok(Some(writer))
    };
    let mut session = Session::new(engine, setup, Box::new(opener));
    fork.swarm.as_deref().map_or(Ok(()), |path| session.take_in(path))?;
    Ok((session, aftermath))
}

/// One task of a recorded run, ready to be tried alone.
pub struct Trials {
    /// The run as it was recorded.
    pub whole: State,
    pub trial: Trial,
    before: State,
    paths: Paths,
    from_elsewhere: bool,
    setup: Setup,
}

impl Trials {
    /// A session that records nothing. What the `earlier` tries spent counts against its limits.
    pub fn session(&self, earlier: &[State]) -> Session {
        let mut engine = Engine::new(self.before.clone(), self.setup.clone(), Some(self.trial));
        let path = self.before.path(self.trial.task);
        engine.fork(path.clone(), Some(path));
        engine.take_over(unix_ms(), self.paths.clone(), self.from_elsewhere);
        earlier.iter().for_each(|tried| engine.count_in(tried));
        Session::new(engine, self.setup.clone(), Box::new(|| Ok(None)))
    }
}

pub fn trial(
    recording: &Recording,
    at: &str,
    trust: bool,
    runs_programs: bool,
    setup: Setup,
) -> Result<Trials, Refusal> {
    let Origin { timeline, paths, from_elsewhere, setup } = origin(recording, trust, setup)?;
    let task = timeline.head.point(at)?.task.ok_or_else(|| format!("no step starts after event {at}"))?;
    // Edits that were made while it waited to send its first request belong to what is tried.
    let row = &timeline.head.tasks[task];
    let event = timeline.head.first_call(row).map_or(row.started.event, |call| call.started.event - 1);
    let before = timeline.at_event(event).state;
    Ok(Trials { whole: timeline.head, trial: Trial { task, runs_programs }, before, paths, from_elsewhere, setup })
}
