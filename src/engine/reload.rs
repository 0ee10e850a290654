//! The way of edits between a run and its swarm file: `reload` and `save`.

use serde_json::Value as Json;

use super::Engine;
use super::advance::kind_of;
use super::commands::Verdict;
use crate::run::{Change, Command, Cursor, Event, ROOT, State, TaskId, TaskKind, Verb, Who, field_in_file};
use crate::swarm::rewrite::{self, Owner};
use crate::swarm::{Sources, Swarm, value};
use crate::text::{self, Name};

impl Engine {
    /// Takes an edited swarm into the run, unless that would pull a step from under an unfinished task.
    pub fn reload(&mut self, now_ms: u64, sources: &Sources) -> Verdict {
        let new = sources.parse().0;
        self.attempt(now_ms, |engine| {
            let state = &engine.state;
            state.open.iter().try_for_each(|task| still_fits(state, &new, *task))?;
            let inputs = new
                .files
                .iter()
                .take(1)
                .flat_map(|file| &file.inputs)
                .filter(|(name, _)| state.tasks[ROOT].key(name).is_none());
            let added = inputs.map(|(name, input)| {
                Ok((name, input.default.as_ref().ok_or(format!("the new input `{name}` needs a default"))?))
            });
            let added = added.collect::<Result<Vec<_>, String>>()?;
            engine.record(&Command::new(Verb::Reload, None, ""), Change::Reload(sources.clone()));
            for (key, default) in added {
                let value = engine.store(&value::from_json(default));
                engine.emit(Event::Wrote { scope: ROOT, key: key.clone(), value, task: None });
            }
            Ok("took in the swarm file's changes".to_owned())
        })
    }

    /// Notes that the swarm file now holds the edits.
    pub fn saved(&mut self, now_ms: u64, sources: Sources) {
        self.state.pass_time(now_ms);
        self.record(&Command::new(Verb::Save, None, ""), Change::Saved(sources));
        if !self.opening {
            self.close_input();
        }
    }
}

fn still_fits(state: &State, new: &Swarm, task: TaskId) -> Result<(), String> {
    let (row, old) = (&state.tasks[task], state.spec());
    let Some(work) = &row.work else { return Ok(()) };
    let at = match &work.cursor {
        Cursor::At(step) => Some(step.clone()),
        Cursor::After(last) if row.kind == TaskKind::Flow => state.tasks[*last].step.clone(),
        _ => None,
    };
    let stays = |key: &Name, same_kind: bool| {
        let (Some(was), now) = (old.steps.get(key), new.steps.get(key)) else { return Ok(()) };
        let fault = match now {
            None => "removes",
            Some(now)
                if now.owner != was.owner
                    || new.files[now.file].name != old.files[was.file].name && now.file + was.file > 0 =>
            {
                "moves"
            }
            Some(now) if same_kind && (kind_of(now) != kind_of(was) || now.each.is_some() != was.each.is_some()) => {
                "changes the kind of"
            }
            Some(_) => return Ok(()),
        };
        Err(format!("the edit {fault} `{key}`, which the run has not finished with; nothing was changed"))
    };
    let branches = row
        .plan()
        .filter(|_| row.kind == TaskKind::Parallel)
        .into_iter()
        .flat_map(|plan| plan.parts.iter().zip(&plan.tasks));
    let unstarted = branches.filter(|(_, task)| task.is_none()).filter_map(|(key, _)| key.as_str().map(Name::from));
    at.into_iter().chain(work.reroute.clone().flatten()).chain(unstarted).try_for_each(|key| stays(&key, false))?;
    row.step.iter().try_for_each(|key| stays(key, true))?;
    match row.agent.as_ref().filter(|agent| work.replies > 0 && !new.agents.contains_key(*agent)) {
        Some(agent) => Err(format!("the edit removes {agent}, which is in the middle of a turn; nothing was changed")),
        None => Ok(()),
    }
}

/// The swarm's files with a run's edits written into them.
pub struct Saving {
    pub sources: Sources,
    /// Edits that have no place in a file.
    pub left_out: Vec<String>,
}

impl Saving {
    /// What would change, as a unified diff.
    pub fn difference(&self, old: &Sources) -> String {
        let changed = self
            .sources
            .files
            .iter()
            .filter_map(|(path, new)| Some((path, old.files.get(path).filter(|old| *old != new)?, new)));
        changed.map(|(path, old, new)| format!("--- {path}\n{}", text::difference(old, new))).collect()
    }
}

pub fn saving(state: &State) -> Result<Saving, String> {
    let spec = state.spec();
    let mut saving = Saving { sources: state.swarm.sources.clone(), left_out: Vec::new() };
    let edits = state
        .control
        .edits
        .iter()
        .filter(|((who, field), edit)| field_in_file(spec, who, *field) != Some(&edit.0.source));
    let edits = edits.map(|((who, field), edit)| (who, vec![field.key()], Json::from(edit.0.source.as_str())));
    let number = |value: f64| if value.fract() == 0.0 { Json::from(value as u64) } else { Json::from(value) };
    let limits =
        state.control.limits.iter().map(|((who, limit), value)| (who, vec!["limits", limit.name()], number(*value)));
    for (who, keys, value) in edits.chain(limits) {
        let place = match (who, &keys[..]) {
            (Who::Run, _) => Some((0, Owner::File)),
            (Who::Agent(agent), _) => spec.agents.get(agent).map(|agent| (agent.file, Owner::Agent(&agent.id))),
            (Who::Step(step), ["prompt" | "model" | "agent"]) => {
                spec.steps.get(step).map(|step| (step.file, Owner::Step(&step.id)))
            }
            _ => None,
        };
        let what = format!("the {} of {}", keys.join("."), state.name_of(who));
        let Some((path, owner)) = place.and_then(|(file, owner)| Some((&spec.files.get(file)?.path, owner))) else {
            saving.left_out.push(what);
            continue;
        };
        let system = if let (Who::Agent(agent), ["system"]) = (who, &keys[..]) {
            spec.agents[agent].system.as_ref()
        } else {
            None
        };
        let (path, text) = match system.map(|system| &system.at.file).filter(|file| *file != path) {
            Some(system_file) => (system_file, value.as_str().unwrap_or_default().to_owned()),
            None => (
                path,
                rewrite::set(&saving.sources.files[&**path], owner, &keys, &value)
                    .map_err(|why| format!("cannot save {what}: {why}"))?,
            ),
        };
        saving.sources.files.insert(path.to_string(), text);
    }
    match saving.sources.check().1.first() {
        Some(mistake) => Err(format!("the saved file would have a mistake: {}", mistake.message)),
        None => Ok(saving),
    }
}
