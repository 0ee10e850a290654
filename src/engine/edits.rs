//! Commands that change the swarm, its limits or the blackboard.

use super::Engine;
use super::advance::kind_of;
use super::commands::Verdict;
use crate::run::{Change, Command, Event, Field, ROOT, Role, State, TaskId, TaskKind, Verb, Wait, Who};
use crate::swarm::{Limit, Sight, Template, value};
use crate::text::{self, Name};

/// The names that a template typed for `who` may read.
pub(super) fn sight(state: &State, who: &Who) -> Sight {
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

pub(super) fn readable(template: Result<Template, String>, sight: &Sight) -> Result<(), String> {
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
                    && (task.last_call.is_none() || !state.is_tapped())
            };
            uses = state.open.iter().filter(|task| is_its(&state.tasks[**task])).map(|task| Who::Task(*task)).collect();
        }
        match &uses[..] {
            [one] => Ok(one.clone()),
            [] => Err(format!("{agent} has no step and no held request")),
            several => Err(text::ambiguous(agent, several.iter().map(|who| state.name_of(who)))),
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
            _ => Err(text::ambiguous(key, found.iter().map(|task| format!("{}/{key}", state.path(*task))))),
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
        let other = holders.iter().find(|holder| who == Who::Run && ***holder != Who::Run);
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
}
