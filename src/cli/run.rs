//! `run` and `demo`.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::drive::Driving;
use super::{Exit, setup};
use crate::runtime::{self, NewRun};
use crate::{config, files, recording};

#[derive(clap::Args, Default)]
pub struct Run {
    /// A swarm file, or the name of a bundled swarm
    #[arg(required_unless_present = "script")]
    swarm: Option<String>,
    /// An input: NAME=TEXT, NAME=@FILE or NAME:=JSON
    #[arg(short, long = "input", value_name = "NAME=VALUE")]
    inputs: Vec<String>,
    /// Use this provider/model for every agent
    #[arg(long)]
    model: Option<String>,
    /// Answer from a script; with no FILE, the one beside the swarm
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    script: Option<Option<PathBuf>>,
    #[command(flatten)]
    reusing: Reusing,
    /// Where to record; never overwrites
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    driving: Driving,
}

#[derive(clap::Args, Default)]
pub struct Reusing {
    /// Answer unchanged requests from this recording
    #[arg(long, value_name = "RUN")]
    reuse: Option<String>,
    /// Call and run nothing; a difference from the recording is an error
    #[arg(long, requires = "reuse")]
    offline: bool,
}

impl Reusing {
    pub fn new_run(&self, record: Option<PathBuf>) -> Result<NewRun, String> {
        Ok(NewRun {
            reuse: self.reuse.as_deref().map(recording::locate).transpose()?,
            offline: self.offline,
            record,
            ..NewRun::default()
        })
    }
}

fn input(argument: &str) -> Result<(String, Json), String> {
    let (name, text) = argument.split_once('=').ok_or_else(|| {
        let cause = files::lookalike(argument).unwrap_or("write NAME=TEXT, NAME=@FILE or NAME:=JSON");
        format!("-i {}: {cause}", crate::text::clip(argument, 40))
    })?;
    let text = text.strip_prefix('@').map_or_else(|| Ok(text.to_owned()), |file| files::read_text(Path::new(file)))?;
    match name.strip_suffix(':') {
        Some(name) => Ok((
            name.to_owned(),
            serde_json::from_str(&text).map_err(|error| format!("input `{name}` is not JSON: {error}"))?,
        )),
        None => Ok((name.to_owned(), text.into())),
    }
}

impl Run {
    pub fn run(mut self) -> Exit {
        // In `run --script vote`, the word after the flag is the swarm.
        let swarm = self.swarm.or_else(|| Some(self.script.as_mut()?.take()?.to_string_lossy().into_owned()));
        let (sources, path) = runtime::find_swarm(&swarm.ok_or_else(|| "name the swarm to run".to_owned())?)?;
        let script = self.script.map(|file| match file {
            Some(file) => files::read_text(&file).map(|text| (file.display().to_string(), text)),
            None => runtime::script_beside(&sources, path.as_deref()),
        });
        self.model.as_deref().map(config::split_model).transpose()?;
        let inputs = self.inputs.iter().map(|argument| input(argument)).collect::<Result<_, _>>()?;
        let run = NewRun {
            sources,
            path,
            inputs,
            model: self.model.map(Into::into),
            script: script.transpose()?,
            ..self.reusing.new_run(self.record)?
        };
        self.driving.drive(runtime::start(run, setup()?)?, None)
    }
}

#[derive(clap::Args)]
pub struct Demo {
    /// Where to record; never overwrites
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    driving: Driving,
}

impl Demo {
    pub fn run(self) -> Exit {
        let sources = crate::swarm::Sources::bundled("demo").unwrap_or_default();
        let script = Some(runtime::script_beside(&sources, None)?);
        self.driving.drive(
            runtime::start(NewRun { sources, script, record: self.record, ..NewRun::default() }, setup()?)?,
            None,
        )
    }
}
