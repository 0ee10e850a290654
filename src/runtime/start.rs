//! A new run. It refuses before it writes or spends.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::checks::checked;
use super::{Session, unix_ms};
use crate::engine::{Engine, Setup};
use crate::recording::{self, Recording, Writer};
use crate::run::{FORMAT_VERSION, Header, Paths, State};
use crate::swarm::script::Script;
use crate::swarm::{Sources, value};
use crate::text::Name;

pub(super) fn here() -> Result<PathBuf, String> {
    std::env::current_dir().map_err(|error| format!("cannot tell the working folder: {error}"))
}

pub(super) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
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
pub(super) fn name_to_keep(recording: &Recording) -> PathBuf {
    if recording.file().is_some() { absolute(&recording.path) } else { recording.path.clone() }
}
