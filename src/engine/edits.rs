//! Commands that change the swarm or the blackboard, and the way of those edits to and from the swarm file.

use serde_json::Value as Json;

use super::Engine;
use super::advance::kind_of;
use super::commands::Verdict;
use crate::run::{
    Change, Command, Cursor, Event, Field, ROOT, Role, State, TaskId, TaskKind, Trigger, Verb, Wait, Who,
    field_in_file, is_path, tidy_path,
};
use crate::swarm::rewrite::{self, Owner};
use crate::swarm::{BUILT_IN_TOOLS, Limit, Sight, Sources, Swarm, Template, value};
use crate::text::{self, Name};

/// The names that a template typed for `who` may read.
fn sight(state: &State, who: &Who) -> Sight {
    let spec = state.spec();
    let written = state.open.iter().take(1000).flat_map(|task| state.tasks[*task].keys()).map(|(key, _)| key.clone());
    let step = match who {
        Who::Step(step) => spec.steps.get(step),
        Who::Task(task) => state.step_above(*task).and_then(|step| spec.steps.get(step)),
        Who::Agent(agent) => {
            return Sight::of_agent(spec, spec.agents.get(agent).map_or(0, |agent| agent.file)).and(written);
        }
        Who::Run => return Sight::of_agent(spec, 0).and(written),
    };
    let at_top = state.tasks[ROOT].keys().iter().map(|(key, _)| key.clone());
    step.map(|step| Sight::of_step(spec, step)).unwrap_or_default().and(at_top)
}

fn readable(template: Result<Template, String>, sight: &Sight) -> Result<(), String> {
    sight.faults(&template?).into_iter().next().map_or(Ok(()), |(_, why)| Err(why))
}

impl Engine {
    /// Whether calls to a model could be made at all.
    pub fn check_model(&self, model: &str) -> Result<(), String> {
        if self.state.header.script.is_some() || self.is_offline() {
            return crate::config::split_model(model).map(drop);
        }
        self.setup.config.provider_of(model)?.endpoint(&self.setup.env).map(drop)
    }

    pub(super) fn edit(&mut self, command: &Command) -> Verdict {
        let (state, mut text) = (&self.state, command.rest.clone());
        let field = match command.verb {
            Verb::System => Field::System,
            Verb::Prompt => Field::Prompt,
            Verb::Model => Field::Model,
            Verb::Assign => Field::Agent,
            _ => Field::Label,
        };
        let is_the_steps = matches!(field, Field::Prompt | Field::Agent);
        let who = match state.who(command.name(), is_the_steps)? {
            Who::Agent(agent) if is_the_steps => self.only_use_of(&agent)?,
            who => who,
        };
        let step = match &who {
            Who::Step(step) => state.spec().steps.get(step),
            Who::Task(task) => state.step_of(*task),
            _ => None,
        };
        let is_a_turn =
            matches!(who, Who::Task(task) if state.tasks[task].kind == TaskKind::Agent) || matches!(who, Who::Agent(_));
        if !(is_a_turn || step.is_some_and(|step| step.prompt().is_some()))
            || (field == Field::Agent && step.and_then(|step| step.turn()).is_none())
        {
            return Err(format!("`{}` is not an agent's step", command.name()));
        }
        match field {
            Field::Label if !state.is_tapped() || !matches!(who, Who::Agent(_)) => {
                return Err("only an agent of a tapped program can be renamed".into());
            }
            Field::Label
                if state.agent_named(&text).is_ok()
                    || !text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) =>
            {
                return Err(format!("`{text}` is taken, or is not letters, digits, `_` and `-`"));
            }
            _ if state.is_tapped() => {}
            Field::Model => self.check_model(&text)?,
            Field::Agent => text = state.agent_named(&text)?.to_string(),
            _ => readable(Template::text(&text), &sight(state, &who))?,
        }
        let said = format!(
            "changed the {} of {}",
            if field == Field::System { "system prompt" } else { field.key() },
            state.name_of(&who)
        );
        let has_failed = |task: &&TaskId| {
            matches!(state.tasks[**task].wait(), Some(Wait::Error { .. })) && state.belongs_to(**task, &who)
        };
        let failed = state.open.iter().find(has_failed).filter(|_| !self.opening);
        let next = failed.map(|task| format!("; `retry {}` tries it", state.exact_path(*task))).unwrap_or_default();
        self.record(command, Change::Edit { who, field, text });
        Ok(said + &next)
    }

    /// The one step that an agent takes or, when it takes none, its one task.
    fn only_use_of(&self, agent: &Name) -> Result<Who, String> {
        let (state, spec) = (&self.state, self.state.spec());
        let mut uses: Vec<Who> = spec
            .steps
            .values()
            .filter(|step| spec.agent_of(step) == Some(agent))
            .map(|step| Who::Step(step.key.clone()))
            .collect();
        if uses.is_empty() {
            let is_its = |task: &crate::run::Task| {
                task.kind == TaskKind::Agent
                    && task.agent.as_ref() == Some(agent)
                    && (task.calls.is_empty() || !state.is_tapped())
            };
            uses = state.open.iter().filter(|task| is_its(&state.tasks[**task])).map(|task| Who::Task(*task)).collect();
        }
        match &uses[..] {
            [one] => Ok(one.clone()),
            [] => Err(format!("{agent} has no step and no held request")),
            several => Err(format!(
                "`{agent}` could mean several things: {}",
                text::listing(several.iter().map(|who| state.name_of(who)))
            )),
        }
    }

    pub(super) fn set(&mut self, command: &Command) -> Verdict {
        let (scope, key) = self.slot(command.name())?;
        let value = serde_json::from_str(&command.rest).map_err(|error| {
            let hint = crate::files::lookalike(&command.rest).unwrap_or("text goes in double quotes");
            format!("the value is not JSON ({error}); {hint}")
        })?;
        let value = value::plain(&value)?;
        self.record(command, Change::Other);
        let value = self.store(&value);
        self.emit(Event::Wrote { scope, key: key.into(), value, task: None });
        Ok(format!("set {key}"))
    }

    /// The task whose key `key` or `path/key` is, or will be once it is written.
    fn slot<'n>(&self, name: &'n str) -> Result<(TaskId, &'n str), String> {
        let (state, spec) = (&self.state, self.state.spec());
        let (within, key) = match name.rsplit_once('/') {
            Some((path, key)) => (Some(state.open_task(path)?), key),
            None => (None, name),
        };
        let keys_of = |task: TaskId| {
            let row = &state.tasks[task];
            let steps = if row.kind == TaskKind::Flow { spec.inside(row.step.as_ref()) } else { &[] };
            row.keys().iter().map(|(key, _)| key).chain(steps.iter().map(|step| &spec.steps[step].writes))
        };
        let is_there = |task: &TaskId| {
            within.is_none_or(|there| {
                *task == there || (state.tasks[*task].role == Role::Body && state.tasks[*task].parent == Some(there))
            })
        };
        let scopes = || state.open.iter().copied().filter(is_there);
        let found: Vec<TaskId> = scopes().filter(|task| keys_of(*task).any(|known| &**known == key)).collect();
        match found[..] {
            [ROOT, ..] => Ok((ROOT, key)),
            [one] => Ok((one, key)),
            [] => {
                Err(text::unknown("key", key, scopes().take(100).flat_map(keys_of).collect::<indexmap::IndexSet<_>>()))
            }
            _ => Err(format!(
                "`{key}` could mean several things: {}",
                text::listing(found.iter().map(|task| format!("{}/{key}", state.path(*task))))
            )),
        }
    }

    pub(super) fn limit(&mut self, command: &Command) -> Verdict {
        let (name, amount) = command.rest.split_once(char::is_whitespace).unwrap_or_default();
        let limit = Limit::named(name).ok_or_else(|| text::unknown("limit", name, Limit::ALL.map(Limit::name)))?;
        let (state, value) = (&self.state, limit.read(amount.trim())?);
        let holders = state.open.iter().filter_map(|task| match state.tasks[*task].wait() {
            Some(Wait::Limit { limit: held_by, who, .. }) if *held_by == limit => Some(who),
            _ => None,
        });
        let holders: indexmap::IndexSet<&Who> = holders.collect();
        let who = match &command.who {
            Some(name) => state.who(name, limit == Limit::Visits)?,
            // Whoever names a sum of money means the run's, even while a smaller account holds a task.
            None if matches!(limit, Limit::Cost | Limit::Tokens) => Who::Run,
            None => holders.first().filter(|_| holders.len() == 1).map_or(Who::Run, |who| (*who).clone()),
        };
        let has_an_account = match &who {
            Who::Step(step) => state.spec().steps.get(step).is_some_and(|step| kind_of(step) == TaskKind::Swarm),
            who => !matches!(who, Who::Task(_)),
        };
        if matches!(limit, Limit::Cost | Limit::Tokens) && !has_an_account {
            return Err(format!(
                "`{name}` is limited for the run, an agent or a sub-swarm, and `{}` is none of those",
                command.name()
            ));
        }
        let other = holders.iter().find(|holder| ***holder != who && ***holder != Who::Run && who == Who::Run);
        let note = match other.map(|other| state.name_of(other)) {
            Some(other) => format!("; {other} is held by its own, which `limit {other} {name} N` changes"),
            None if limit == Limit::Cost && (state.is_tapped() || state.total.unpriced_calls > 0) => {
                "; a model with no known price is held by the `tokens` limit instead".to_owned()
            }
            None => String::new(),
        };
        let said = format!("the `{name}` limit of {} is {value}{note}", state.name_of(&who));
        self.record(command, Change::Limit { who, limit, value });
        Ok(said)
    }

    pub(super) fn breakpoint(&mut self, command: &Command) -> Verdict {
        let (state, name) = (&self.state, command.name());
        if command.verb == Verb::Delete {
            let known = || state.control.breakpoints.iter();
            let found = known().find(|breakpoint| breakpoint.number.to_string() == name);
            let number = found
                .ok_or_else(|| text::unknown("breakpoint", name, known().map(|one| format!("{} ({one})", one.number))))?
                .number;
            self.record(command, Change::Delete(number));
            return Ok(format!("deleted breakpoint {number}"));
        }
        let on = if command.verb == Verb::Watch { self.watched(name)? } else { self.trigger(name)? };
        let condition = command.rest.strip_prefix("if").map(|condition| condition.trim().to_owned());
        if let Some(condition) = &condition {
            let sight = match &on {
                Trigger::Step(step) => sight(state, &Who::Step(step.clone())),
                Trigger::Key(key) => sight(state, &Who::Run).and([key.clone()]),
                _ => sight(state, &Who::Run).and(["input".into()]),
            };
            readable(Template::expression(condition), &sight)?;
        }
        self.record(command, Change::Break { on, condition });
        Ok(self
            .state
            .control
            .breakpoints
            .last()
            .map(|added| format!("breakpoint {}: {added}", added.number))
            .unwrap_or_default())
    }

    fn watched(&self, key: &str) -> Result<Trigger, String> {
        let spec = self.state.spec();
        let keys = || {
            spec.steps.values().map(|step| &step.writes).chain(self.state.tasks[ROOT].keys().iter().map(|(key, _)| key))
        };
        let may_be_written =
            keys().any(|known| &**known == key) || spec.agents.values().any(|agent| agent.has_tool("board_write"));
        if may_be_written { Ok(Trigger::Key(key.into())) } else { Err(text::unknown("key", key, keys())) }
    }

    fn trigger(&self, name: &str) -> Result<Trigger, String> {
        let (state, spec) = (&self.state, self.state.spec());
        let declared =
            spec.tools.keys().map(|name| &**name).chain(state.servers.values().flatten().map(|tool| &*tool.name));
        let tools: Vec<&str> = BUILT_IN_TOOLS.into_iter().chain(declared).collect();
        let agents = state.agent_names().into_iter().map(|agent| state.label(agent));
        let names: Vec<&str> =
            spec.steps.values().map(|step| &*step.id).chain(agents).chain(tools.iter().copied()).collect();
        if is_path(name) {
            let mut parts = name.split('/').filter_map(|part| part.split(['#', '[']).next());
            let stranger = parts.find(|part| !names.contains(part));
            return stranger
                .map_or(Ok(Trigger::Path(tidy_path(name))), |part| Err(text::unknown("step", part, &names)));
        }
        let unlisted_servers = spec
            .tools
            .iter()
            .any(|(key, tool)| matches!(tool, crate::swarm::Tool::Mcp { .. }) && !state.servers.contains_key(key));
        match state.who(name, true) {
            Ok(Who::Agent(agent)) => Ok(Trigger::Agent(agent)),
            Ok(Who::Step(step)) => Ok(Trigger::Step(step)),
            Err(why) if names.contains(&name) && !tools.contains(&name) => Err(why),
            // A tapped program's agents and tools, and an MCP server's tools, are not known until they turn up.
            _ if state.is_tapped() => Ok(Trigger::Name(name.into())),
            _ if tools.contains(&name) || unlisted_servers => Ok(Trigger::Tool(name.into())),
            _ => Err(text::unknown("step, agent or tool", name, &names)),
        }
    }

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
    let unstarted = branches.filter(|(_, task)| task.is_none()).filter_map(|(key, _)| key.to_str());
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
