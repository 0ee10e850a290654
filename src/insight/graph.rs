//! The swarm as rows from top to bottom, with its routes as arcs beside them. The screen and the page both draw this.

use indexmap::IndexMap;

use crate::run::{MessageKind, State, Trigger};
use crate::swarm::{Kind, Step};
use crate::text::Name;

/// How many of a tapped program's latest messages its graph is drawn from.
const RECENT_MESSAGES: usize = 5000;

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Step(Name),
    /// A delegate, a team member or an agent of a tapped program.
    Agent(Name),
    /// A way out of the row above, with its condition.
    Route {
        label: String,
        taken: u32,
    },
    /// The way on to the step below.
    Below {
        taken: u32,
    },
    /// The end of the flow that this step runs, or of the main one.
    End(Option<Name>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub depth: usize,
    pub node: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jump {
    pub from: usize,
    pub to: usize,
    /// Counted outward from the rows. Arcs in one lane do not overlap, unless they lead to the same row.
    pub lane: usize,
    pub taken: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub rows: Vec<Row>,
    pub jumps: Vec<Jump>,
}

/// What a step is, in a few words.
pub fn describe(state: &State, step: &Step) -> String {
    let what = match &step.kind {
        Kind::Agent(turn) => state
            .edit(crate::run::Who::Step(step.key.clone()), crate::run::Field::Agent)
            .unwrap_or(&turn.agent)
            .source
            .clone(),
        Kind::Run(program) => format!("run {}", program.command.source),
        Kind::Value(expression) => format!("= {}", expression.source),
        Kind::Swarm { file, .. } => format!("swarm {}", state.spec().files[*file].name),
        Kind::Flow(_) => "flow".to_owned(),
        other => other.word().to_owned(),
    };
    let each = step.each.as_ref().map(|each| format!(" · each {}", each.items.source));
    let after = (!step.after.is_empty()).then(|| format!(" · after {}", step.after.join(", ")));
    let condition = step.condition.as_ref().map(|condition| format!(" · if {}", condition.source));
    crate::text::clip(&[Some(what), each, after, condition].into_iter().flatten().collect::<String>(), 120)
}

/// The number of a breakpoint that is set on a node.
pub fn breakpoint_on(breakpoints: &[crate::run::Breakpoint], node: &Node) -> Option<u32> {
    let is_on = |on: &Trigger| matches!((on, node), (Trigger::Step(a), Node::Step(b)) | (Trigger::Agent(a) | Trigger::Name(a), Node::Agent(b)) if a == b);
    breakpoints.iter().find(|breakpoint| is_on(&breakpoint.on)).map(|breakpoint| breakpoint.number)
}

impl Graph {
    pub fn of(state: &State) -> Self {
        let mut graph = Self::default();
        if state.is_tapped() {
            graph.agents(state)
        } else {
            graph.flow(state, None, 0, &mut vec![0])
        }
        graph.jumps.sort_by_key(|jump| jump.from.abs_diff(jump.to));
        for index in 0..graph.jumps.len() {
            let (placed, jump) = (&graph.jumps[..index], graph.jumps[index]);
            let crosses = |other: &Jump| {
                other.to != jump.to
                    && other.from.min(other.to) <= jump.from.max(jump.to)
                    && jump.from.min(jump.to) <= other.from.max(other.to)
            };
            graph.jumps[index].lane = (0..)
                .find(|lane| !placed.iter().any(|other| other.lane == *lane && crosses(other)))
                .unwrap_or_default();
        }
        graph
    }

    fn push(&mut self, depth: usize, node: Node) -> usize {
        self.rows.push(Row { depth, node });
        self.rows.len() - 1
    }

    /// `drawn` lists the files that have been drawn, since a sub-swarm may be used many times.
    fn flow(&mut self, state: &State, owner: Option<&Name>, depth: usize, drawn: &mut Vec<usize>) {
        let spec = state.spec();
        let (mut places, mut routes) = (IndexMap::<Option<&Name>, usize>::new(), Vec::new());
        for step in spec.inside(owner).iter().map(|key| &spec.steps[key]) {
            places.insert(Some(&step.key), self.step(state, step, depth, drawn));
            let mut exits = state.steps.get(&step.key).map(|record| record.exits.clone()).unwrap_or_default();
            for route in &step.next {
                let to = route.to.literal().map(|id| spec.step_in(step.file, id).map(|to| to.key.clone()));
                let targets: Vec<Option<Name>> = to.map_or_else(|| exits.keys().cloned().collect(), |to| vec![to]);
                let condition =
                    route.condition.as_ref().map(|condition| format!("  if {}", condition.source)).unwrap_or_default();
                let taken: Vec<u32> = targets.iter().map(|to| exits.swap_remove(to).unwrap_or(0)).collect();
                let label = crate::text::clip(&format!("→ {}{condition}", route.to.source), 120);
                let row = self.push(depth, Node::Route { label, taken: taken.iter().sum() });
                routes.extend(targets.into_iter().zip(taken).map(|(to, taken)| (row, to, taken)));
            }
            if step.next.last().is_none_or(|last| last.condition.is_some()) {
                self.push(depth, Node::Below { taken: exits.get(&step.below).copied().unwrap_or(0) });
            }
        }
        places.insert(None, self.push(depth, Node::End(owner.cloned())));
        self.jumps.extend(
            routes
                .into_iter()
                .filter_map(|(from, to, taken)| Some(Jump { from, to: *places.get(&to.as_ref())?, lane: 0, taken })),
        );
    }

    fn step(&mut self, state: &State, step: &Step, depth: usize, drawn: &mut Vec<usize>) -> usize {
        let (spec, row) = (state.spec(), self.push(depth, Node::Step(step.key.clone())));
        let mut agents: indexmap::IndexSet<&Name> = spec.agent_of(step).into_iter().collect();
        match &step.kind {
            Kind::Parallel(branches) => {
                for branch in branches {
                    self.step(state, &spec.steps[branch], depth + 1, drawn);
                }
            }
            Kind::Flow(_) => self.flow(state, Some(&step.key), depth + 1, drawn),
            Kind::Swarm { file, .. } if !drawn.contains(file) => {
                drawn.push(*file);
                self.flow(state, Some(&step.key), depth + 1, drawn);
            }
            Kind::Team { members, .. } => agents.extend(members),
            _ => {}
        }
        for index in 0.. {
            let Some(agent) = agents.get_index(index).copied() else { break };
            agents.extend(&spec.agents[agent].delegates);
            if Some(agent) != spec.agent_of(step) {
                self.push(depth + 1, Node::Agent(agent.clone()));
            }
        }
        row
    }

    fn agents(&mut self, state: &State) {
        let mut links: IndexMap<&Name, IndexMap<&Name, u32>> =
            state.agents.keys().map(|agent| (agent, IndexMap::new())).collect();
        let recent = state.messages.iter().rev().take(RECENT_MESSAGES).map(|(_, message)| message);
        for message in recent.filter(|message| message.kind == MessageKind::Handoff) {
            *links.entry(&message.from).or_default().entry(&message.to).or_default() += 1;
        }
        let (mut places, mut routes) = (IndexMap::new(), Vec::new());
        for (agent, links) in links {
            places.insert(agent, self.push(0, Node::Agent(agent.clone())));
            for (to, taken) in links {
                routes.push((
                    self.push(0, Node::Route { label: format!("inferred → {}", state.label(to)), taken }),
                    to,
                    taken,
                ));
            }
        }
        self.jumps.extend(
            routes
                .into_iter()
                .filter_map(|(from, to, taken)| Some(Jump { from, to: *places.get(to)?, lane: 0, taken })),
        );
    }
}
