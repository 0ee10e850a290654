//! Finding a swarm, and what is required of it before anything is spent.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use crate::config::Config;
use crate::engine::Engine;
use crate::files::{self, SWARMS};
use crate::run::{Field, Who};
use crate::swarm::{Mistake, Sources, Swarm};
use crate::text;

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
