//! Checks the names in a loaded swarm: every read is of a key in sight, and every route leads somewhere.

use std::collections::HashMap;
use std::sync::Arc;

use super::jinja::is_built_in;
use super::{Kind, Mistake, Place, Program, Sources, Step, Swarm, Template, Tool};
use crate::text::{self, Name};

const RUN_FIELDS: [&str; 4] = ["cost", "tokens", "calls", "elapsed"];

/// The names that a template may read where it stands.
#[derive(Clone, Default)]
pub struct Sight {
    outer: Option<Arc<Sight>>,
    keys: Arc<indexmap::IndexSet<Name>>,
    /// Steps that `visits` knows.
    steps: Arc<indexmap::IndexSet<Name>>,
    /// An agent here has `board_write`, so there may be keys that the file does not show.
    open: bool,
}

impl Sight {
    fn with<N: Into<Name>>(&self, keys: impl IntoIterator<Item = N>) -> Self {
        let keys = Arc::new(keys.into_iter().map(Into::into).collect());
        Self { outer: Some(Arc::new(self.clone())), keys, steps: Arc::default(), open: self.open }
    }

    fn of_flow(&self, swarm: &Swarm, steps: &[Name]) -> Self {
        let steps = || steps.iter().map(|key| &swarm.steps[key]);
        let mut sight = self.with(steps().map(|step| step.writes.clone()));
        sight.steps = Arc::new(steps().map(|step| step.id.clone()).collect());
        sight.open |=
            steps().any(|step| agents_in(swarm, step).iter().any(|key| swarm.agents[key].has_tool("board_write")));
        sight
    }

    /// At the top of a file.
    pub fn of_file(swarm: &Swarm, file: usize) -> Self {
        let Some(file) = swarm.files.get(file) else { return Self::default() };
        Self::default().with(file.inputs.keys().cloned()).of_flow(swarm, &file.flow.steps)
    }

    /// In the prompt of a step.
    pub fn of_step(swarm: &Swarm, step: &Step) -> Self {
        let around = match step.owner.as_ref().map(|owner| &swarm.steps[owner]) {
            None => Self::of_file(swarm, step.file),
            Some(owner) if swarm.is_branch(step) => Self::of_step(swarm, owner).with(step.after.iter().cloned()),
            Some(owner) => Self::of_step(swarm, owner).of_flow(swarm, swarm.siblings(step)),
        };
        around.of_item(step)
    }

    /// Wherever an agent's system prompt may be rendered.
    pub fn of_agent(swarm: &Swarm, file: usize) -> Self {
        let steps = || swarm.steps.values().filter(move |step| step.file == file);
        let item_names =
            steps().flat_map(|step| Self::default().of_item(step).keys.iter().cloned().collect::<Vec<_>>());
        let mut sight = Self::of_file(swarm, file).with(steps().map(|step| step.writes.clone()).chain(item_names));
        sight.steps = Arc::new(steps().map(|step| step.id.clone()).collect());
        sight
    }

    fn of_item(&self, step: &Step) -> Self {
        let Some(each) = &step.each else { return self.clone() };
        self.with([&*each.name, "index"].into_iter().chain(each.after.as_ref().map(|_| "upstream")))
    }

    /// With keys that a run has written beyond those that its file shows.
    pub fn and(&self, keys: impl IntoIterator<Item = Name>) -> Self {
        self.with(keys)
    }

    fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |sight| sight.outer.as_deref())
    }

    pub fn has(&self, key: &str) -> bool {
        self.layers().any(|layer| layer.keys.contains(key))
    }

    /// Each name in `template` that cannot be read here, with the reason.
    pub fn faults<'t>(&self, template: &'t Template) -> Vec<(&'t str, String)> {
        let fault = |path: &'t String| {
            let mut parts = path.split('.');
            match (parts.next()?, parts.next()) {
                ("run", Some(field)) if !RUN_FIELDS.contains(&field) => {
                    Some((field, text::unknown("field of `run` called", field, RUN_FIELDS)))
                }
                ("visits", Some(step)) if !self.layers().any(|layer| layer.steps.contains(step)) => Some((
                    step,
                    text::unknown("step in sight called", step, self.layers().flat_map(|layer| &*layer.steps)),
                )),
                (name, _) if name == "run" || name == "visits" || self.has(name) || is_built_in(name) => None,
                (name, _) => {
                    let keys: indexmap::IndexSet<&Name> = self.layers().flat_map(|layer| &*layer.keys).collect();
                    if let Some(key) =
                        keys.iter().find(|key| key.contains('-') && template.source.contains(key.as_ref() as &str))
                    {
                        return Some((
                            name,
                            format!("a template reads `{key}` as a subtraction; use `_` in that name"),
                        ));
                    }
                    let is_slip = keys.iter().any(|key| strsim::normalized_damerau_levenshtein(key, name) > 0.75);
                    (!self.open || is_slip).then(|| (name, text::unknown("input or step called", name, keys)))
                }
            }
        };
        template.paths.iter().filter_map(fault).take(20).collect()
    }
}

/// The agents that may take a turn directly in a step.
fn agents_in(swarm: &Swarm, step: &Step) -> Vec<Name> {
    match (&step.kind, swarm.agent_of(step)) {
        (Kind::Team { members, .. }, _) => members.clone(),
        (_, Some(agent)) => vec![agent.clone()],
        (Kind::Agent(_), None) => swarm.files[step.file].agents.values().cloned().collect(),
        _ => Vec::new(),
    }
}

struct Checker<'a> {
    swarm: &'a Swarm,
    sources: &'a Sources,
    mistakes: Vec<Mistake>,
}

pub(super) fn check(swarm: &Swarm, sources: &Sources) -> Vec<Mistake> {
    let mut checker = Checker { swarm, sources, mistakes: Vec::new() };
    for (index, file) in swarm.files.iter().enumerate() {
        let sight = Sight::of_file(swarm, index);
        checker.steps(&file.flow.steps, &sight, &Sight::default());
        checker.reads(&file.flow.result, &sight);
        let anywhere = Sight::of_agent(swarm, index);
        checker.reads(file.agents.values().filter_map(|key| swarm.agents[key].system.as_ref()), &anywhere);
    }
    for tool in swarm.tools.values() {
        if let Tool::Program { input, program, .. } = tool {
            let fields = input.schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
            checker.program(program, &Sight::default().with(fields.map(String::as_str)));
        }
    }
    checker.mistakes
}

impl Checker<'_> {
    fn note(&mut self, at: &Place, word: &str, message: String) {
        self.mistakes.push(Mistake { at: self.sources.pinpoint(at, word), message });
    }

    fn reads<'t>(&mut self, templates: impl IntoIterator<Item = &'t Template>, sight: &Sight) {
        for template in templates {
            if self.mistakes.len() > 200 {
                return;
            }
            for (name, message) in sight.faults(template) {
                let in_file = |step: &&Step| self.swarm.files[step.file].path == template.at.file;
                let namesake =
                    self.swarm.steps.values().filter(in_file).find(|step| &*step.id == name || &*step.writes == name);
                let message = match namesake.map(|step| (step, &step.owner)) {
                    Some((step, _)) if &*step.writes != name && sight.has(&step.writes) => {
                        format!("step `{name}` keeps its value in `{}`", step.writes)
                    }
                    Some((_, Some(owner))) => {
                        format!(
                            "`{name}` is out of sight here: it belongs to `{owner}`, which hands back only its value"
                        )
                    }
                    _ => message,
                };
                self.note(&template.at, name, message);
            }
        }
    }

    fn program(&mut self, program: &Program, sight: &Sight) {
        self.reads([&program.command].into_iter().chain(&program.stdin), sight);
    }

    /// `outer` holds the keys that these steps may read and not write.
    fn steps(&mut self, keys: &[Name], sight: &Sight, outer: &Sight) {
        for step in keys.iter().map(|key| &self.swarm.steps[key]) {
            if (step.writes != step.id || step.appends) && outer.has(&step.writes) {
                let message = format!(
                    "`{}` belongs to an outer flow, and an inner step writes only its own keys; hand the value back instead",
                    step.writes
                );
                self.note(&step.at, &step.writes, message);
            }
            let sight = if step.after.is_empty() { sight.clone() } else { sight.with(step.after.iter().cloned()) };
            self.reads(step.condition.iter().chain(step.each.as_ref().map(|each| &each.items)), &sight);
            self.routes(step, &sight);
            let inside = sight.of_item(step);
            self.reads(step.each.as_ref().and_then(|each| each.after.as_ref()), &inside);
            self.kind(step, &inside);
        }
    }

    fn routes(&mut self, step: &Step, sight: &Sight) {
        for route in &step.next {
            self.reads(route.condition.iter().chain([&route.to]), sight);
            let Some(to) = route.to.literal().filter(|to| *to != "end") else { continue };
            let message = match self.swarm.step_in(step.file, to) {
                Some(target) if target.owner == step.owner => continue,
                Some(_) => format!("`{to}` is in another flow; a route leads only to a step of its own flow, or `end`"),
                None => {
                    let ids = self.swarm.siblings(step).iter().map(|key| &*self.swarm.steps[key].id);
                    text::unknown("step", to, ids.chain(["end"]))
                }
            };
            self.note(&route.to.at, to, message);
        }
    }

    fn kind(&mut self, step: &Step, sight: &Sight) {
        match &step.kind {
            Kind::Agent(turn) => {
                self.reads([&turn.agent, &turn.prompt].into_iter().chain(&turn.scope).chain(&turn.model), sight);
                let rules = turn.rules.iter().flat_map(|rule| [&rule.that].into_iter().chain(&rule.otherwise));
                self.reads(rules, &sight.with(["reply"]));
            }
            Kind::Run(program) => self.program(program, sight),
            Kind::Ask { question, choices } => self.reads([question].into_iter().chain(choices), sight),
            Kind::Value(template) | Kind::Fail(template) => self.reads([template], sight),
            Kind::Team { members, prompt, until } => {
                let mut sight = sight.clone();
                sight.open |= members.iter().any(|key| self.swarm.agents[key].has_tool("board_write"));
                self.reads([prompt].into_iter().chain(until), &sight);
            }
            Kind::Parallel(branches) => {
                self.branch_order(branches);
                self.steps(branches, sight, sight);
            }
            Kind::Flow(flow) => {
                let inner = sight.of_flow(self.swarm, &flow.steps);
                self.steps(&flow.steps, &inner, sight);
                self.reads(&flow.result, &inner);
            }
            Kind::Swarm { file, with } => {
                self.reads([with], sight);
                let (file, given) = (&self.swarm.files[*file], with.fields().unwrap_or_default());
                for name in given.iter().filter(|name| !file.inputs.contains_key(**name)) {
                    self.note(
                        &with.at,
                        name,
                        text::unknown(&format!("input of {} called", file.path), name, file.inputs.keys()),
                    );
                }
                let missing =
                    file.inputs.iter().filter(|(name, input)| input.default.is_none() && !given.contains(&&***name));
                for (name, _) in missing {
                    self.note(
                        &step.at,
                        &step.id,
                        format!("{} needs the input `{name}`; give it under `with`", file.path),
                    );
                }
            }
        }
    }

    fn branch_order(&mut self, branches: &[Name]) {
        let steps: Vec<&Step> = branches.iter().map(|key| &self.swarm.steps[key]).collect();
        let places: HashMap<&Name, u32> = steps.iter().map(|step| &step.id).zip(0..).collect();
        for step in &steps {
            for id in step.after.iter().filter(|id| !places.contains_key(id)) {
                self.note(&step.at, id, text::unknown("sibling branch", id, steps.iter().map(|step| &step.id)));
            }
        }
        let needs = steps.iter().map(|step| step.after.iter().filter_map(|id| places.get(id).copied()).collect());
        if let Some(cycle) = cycle(&needs.collect::<Vec<_>>()) {
            let ids = text::listing(cycle.iter().map(|index| &steps[*index].id));
            self.note(&steps[cycle[0]].at, "after", format!("these branches wait for each other: {ids}"));
        }
    }
}

/// A ring of parts that wait for each other, where `needs` lists what each part waits for.
pub fn cycle(needs: &[Vec<u32>]) -> Option<Vec<usize>> {
    let (mut on_trail, mut cleared) = (vec![false; needs.len()], vec![false; needs.len()]);
    for start in 0..needs.len() {
        let mut trail = vec![(start, needs[start].iter())];
        while let Some((part, rest)) = trail.last_mut() {
            on_trail[*part] = true;
            match rest.next().map(|next| *next as usize) {
                Some(next) if on_trail[next] => {
                    return Some(trail.iter().map(|(part, _)| *part).skip_while(|part| *part != next).collect());
                }
                Some(next) if cleared[next] => {}
                Some(next) => trail.push((next, needs[next].iter())),
                None => {
                    (on_trail[*part], cleared[*part]) = (false, true);
                    trail.pop();
                }
            }
        }
    }
    None
}
