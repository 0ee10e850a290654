//! The four ways into a session: a new run, a resume, a fork and a trial. Each refuses before it writes or spends.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::{Session, swarm_file, unix_ms};
use crate::config::{Config, Environment, Secrets};
use crate::engine::{Engine, Setup, Trial};
use crate::files::{self, SWARMS};
use crate::recording::{self, Recording, Timeline, Writer};
use crate::run::{FORMAT_VERSION, Field, Header, Paths, State, Who};
use crate::swarm::script::Script;
use crate::swarm::{Mistake, Sources, Swarm, value};
use crate::text::{self, Name};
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

/// A swarm file's text and path, or a bundled swarm's text.
pub fn find_swarm(name: &str) -> Result<(Sources, Option<PathBuf>), String> {
    match Sources::bundled(name).filter(|_| !Path::new(name).is_file()) {
        Some(bundled) => Ok((bundled, None)),
        None if name.contains(['/', '.']) || Path::new(name).is_file() => {
            Ok((Sources::read(name.as_ref())?, Some(name.into())))
        }
        None => Err(text::unknown("file or bundled swarm called", name, files::bundled_names(&SWARMS, "yaml"))),
    }
}

/// The name and the text of the script that stands beside a swarm.
pub fn script_beside(sources: &Sources, path: Option<&Path>) -> Result<(String, String), String> {
    let file = path.unwrap_or(sources.main.as_ref()).with_extension("script.yaml");
    let name = file.display().to_string();
    let bundled = files::bundled(&SWARMS, &name).filter(|_| path.is_none());
    Ok((name, bundled.map_or_else(|| files::read_text(&file), |text| Ok(text.to_owned()))?))
}

/// The swarm, or a report of every mistake in it. With `any_model`, the models that it names will not be called.
pub fn checked(sources: &Sources, path: Option<&Path>, config: &Config, any_model: bool) -> Result<Swarm, String> {
    let (swarm, mut mistakes) = sources.check();
    for (key, agent) in swarm.agents.iter().filter(|_| !any_model) {
        let steps: Vec<_> = swarm
            .steps
            .values()
            .filter(|step| swarm.agent_of(step) == Some(key))
            .filter_map(|step| step.turn())
            .collect();
        let is_unusable = agent.model.is_none() && (steps.is_empty() || steps.iter().any(|turn| turn.model.is_none()));
        if is_unusable && mistakes.iter().all(|mistake| !mistake.message.contains("is not a model")) {
            mistakes.push(Mistake {
                at: agent.at.clone(),
                message: format!("agent `{}` has no `model`, and the file gives no default", agent.id),
            });
        }
        let of_steps =
            steps.iter().filter_map(|turn| turn.model.as_ref()?.literal()).filter(|model| model.contains('/'));
        for model in agent.model.iter().chain(&agent.fallback).map(|model| &**model).chain(of_steps) {
            let whole_file = crate::swarm::Place { file: agent.at.file.clone(), bytes: 0..0 };
            match config.provider_of(model) {
                Err(message) => mistakes.push(Mistake { at: sources.pinpoint(&whole_file, model), message }),
                Ok(provider) if agent.has_tool("web_search") && !provider.has_web_search() => {
                    let message = format!(
                        "provider `{}` has no hosted `web_search`; give the agent an MCP search server instead",
                        provider.name
                    );
                    mistakes.push(Mistake { at: sources.pinpoint(&agent.at, "web_search"), message });
                }
                Ok(_) => {}
            }
        }
    }
    if mistakes.is_empty() {
        Ok(swarm)
    } else {
        Err(sources.report(mistakes, path.and_then(Path::parent).unwrap_or(Path::new(""))))
    }
}

/// Requires an address and a key for every model that the run may call.
pub(super) fn check_keys(engine: &Engine, swarm: &Swarm) -> Result<(), String> {
    let state = engine.state();
    let edited = |who: Who| state.edit(who, Field::Model).map(|edit| &*edit.source);
    let of_agents = swarm.agents.iter().flat_map(|(key, agent)| {
        let own = edited(Who::Agent(key.clone())).or(agent.model.as_deref());
        own.into_iter().chain(agent.fallback.iter().map(|model| &**model))
    });
    let of_steps = swarm
        .steps
        .values()
        .filter_map(|step| edited(Who::Step(step.key.clone())).or_else(|| step.turn()?.model.as_ref()?.literal()));
    let models: IndexSet<&str> =
        state.header.model.as_deref().map_or_else(|| of_agents.chain(of_steps).collect(), |model| [model].into());
    let faults: IndexSet<String> = models.into_iter().filter_map(|model| engine.check_model(model).err()).collect();
    if faults.is_empty() { Ok(()) } else { Err(Vec::from_iter(faults).join("\n")) }
}

fn here() -> Result<PathBuf, String> {
    std::env::current_dir().map_err(|error| format!("cannot tell the working folder: {error}"))
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

impl Session {
    /// Requires the keys that the run needs, once its opening commands have had their say.
    pub fn check_keys(&self) -> Result<(), String> {
        if self.state().is_finished() { Ok(()) } else { check_keys(&self.engine, self.state().spec()) }
    }

    /// Takes an edited swarm file in before anything starts.
    pub fn take_in(&mut self, path: &Path) -> Result<(), String> {
        let now_ms = self.state().now.ms;
        swarm_file::take_in(&mut self.engine, now_ms, &self.setup, path).map(drop)
    }
}

#[derive(Default)]
pub struct NewRun {
    pub sources: Sources,
    pub path: Option<PathBuf>,
    pub inputs: IndexMap<String, serde_json::Value>,
    pub model: Option<Name>,
    /// A script's file name and text.
    pub script: Option<(String, String)>,
    /// A program to tap, in place of a swarm.
    pub tap: Option<Vec<String>>,
    pub reuse: Option<Recording>,
    pub offline: bool,
    pub record: Option<PathBuf>,
}

pub fn start(mut run: NewRun, setup: Setup) -> Result<Session, String> {
    let source = run.reuse.as_ref().map(Recording::load).transpose()?;
    let mut header = Header {
        version: FORMAT_VERSION,
        id: recording::new_id(),
        started_unix_ms: unix_ms(),
        model: run.model,
        ..Header::default()
    };
    if let Some(source) = &source {
        match (&source.header.script, &run.script) {
            (Some(script), None) if run.offline => header.script = Some(script.clone()),
            (Some(_), None) => {
                return Err("that recording is scripted, so its replies cannot stand for a model's".to_owned());
            }
            _ => {}
        }
    }
    if let Some(words) = run.tap {
        let script = words.iter().skip(1).find(|word| Path::new(word).is_file()).or(words.first());
        header.name = script.and_then(|word| Path::new(word).file_name()).unwrap_or_default().to_string_lossy().into();
        header.tap = Some(words.iter().map(|word| setup.secrets.blanked(word).into_owned()).collect());
    } else {
        run.sources.files.values_mut().for_each(|text| setup.secrets.blank(text));
        run.inputs.values_mut().for_each(|input| setup.secrets.blank_json(input));
        let any_model = header.model.is_some() || header.script.is_some() || run.script.is_some();
        let swarm = checked(&run.sources, run.path.as_deref(), &setup.config, any_model)?;
        let main = swarm.files.first().ok_or("the swarm file is empty")?;
        let inputs = main
            .bind(run.inputs)
            .map_err(|why| format!("{why}\nGive an input as -i NAME=TEXT, -i NAME=@FILE or -i NAME:=JSON."))?;
        let checked_input =
            |(name, json): (String, serde_json::Value)| Ok((name.into(), value::plain(&value::from_json(&json))?));
        header.inputs = inputs.into_iter().map(checked_input).collect::<Result<_, String>>()?;
        if let Some((file, script)) = run.script {
            let script = setup.secrets.blanked(&script).into_owned();
            Script::parse(&file, &script, Some(&swarm.agents.values().map(|agent| &*agent.id).collect::<Vec<_>>()))?;
            header.script = Some(script);
        }
        (header.name, header.swarm) = (main.name.clone(), run.sources);
    }
    let swarm_file = run.path.as_deref().map(absolute);
    header.paths = Paths { folder: here()?, swarm_file, source: run.reuse.as_ref().map(name_to_keep) };
    let mut engine = Engine::new(State::new(header.clone()), setup.clone(), None);
    source.into_iter().for_each(|source| engine.compare_with(source, run.offline));
    Ok(Session::new(engine, setup, Box::new(move || Writer::create(run.record.as_deref(), &header).map(Some))))
}

/// A name that finds the recording from any folder.
fn name_to_keep(recording: &Recording) -> PathBuf {
    if recording.file().is_some() { absolute(&recording.path) } else { recording.path.clone() }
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
    let event = row.calls.first().map_or(row.started.event, |call| timeline.head.calls[*call].started.event - 1);
    let before = timeline.at_event(event).state;
    Ok(Trials { whole: timeline.head, trial: Trial { task, runs_programs }, before, paths, from_elsewhere, setup })
}
