//! Tasks against time: their order as a tree, what each was doing when, and the critical path.

use crate::run::{ROOT, Role, State, TaskId, TaskKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Waiting,
    /// Tasks inside it were at work.
    Inside,
    Tool,
    Model,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    pub task: TaskId,
    pub depth: u16,
    /// Had it been quicker, the run would have been.
    pub critical: bool,
    /// The task that holds its keys, which for a sub-swarm is the flow inside it, and how many there are.
    pub keys: (TaskId, u32),
}

/// Stretches of a task's life in milliseconds. Later ones are drawn over earlier ones.
pub fn stretches(state: &State, task: TaskId) -> Vec<(u64, u64, Activity)> {
    let row = &state.tasks[task];
    let end = row.ended.map_or(state.now.ms, |at| at.ms);
    let is_group = row.last_call.is_none() && row.group.as_ref().is_some_and(|group| group.last_child.is_some());
    let mut stretches = vec![(row.started.ms, end, if is_group { Activity::Inside } else { Activity::Waiting })];
    let ran =
        |task: &crate::run::Task| Some((task.ran_ms()?, task.ended.map_or(state.now.ms, |at| at.ms), Activity::Tool));
    stretches.extend(ran(row));
    for (_, call) in state.calls_of(row) {
        stretches.extend(call.answers.iter().map(|answer| &state.tasks[*answer]).filter_map(|answer| {
            let delegated = (answer.started.ms, answer.ended.map_or(state.now.ms, |at| at.ms), Activity::Inside);
            ran(answer).or(answer.is_delegate().then_some(delegated))
        }));
        stretches.push((call.started.ms, call.ended.map_or(state.now.ms, |at| at.ms), Activity::Model));
    }
    stretches
}

/// Every task that did anything, each under its parent, in the order that they started.
pub fn lanes(state: &State) -> Vec<Lane> {
    #[derive(Clone, Copy)]
    struct Facts {
        sibling: Option<TaskId>,
        last_child: Option<TaskId>,
        started: u32,
        ended: u32,
        shown: bool,
        is_sub_swarm: bool,
        keys: u32,
    }
    let facts = state.tasks.iter().map(|(_, task)| Facts {
        sibling: task.previous_sibling,
        last_child: task.group.as_ref().and_then(|group| group.last_child),
        started: task.started.event,
        ended: task.ended.map_or(u32::MAX, |at| at.event),
        shown: !task.is_withdrawn() && task.role != Role::Body,
        is_sub_swarm: task.kind == TaskKind::Swarm,
        keys: task.keys().len() as u32,
    });
    let facts = facts.fold(Vec::with_capacity(state.tasks.len()), |mut all, one| {
        all.push(one);
        all
    });
    let of = |task: TaskId| facts[task.number() as usize];
    let lane_of = |task: TaskId, depth: u16| {
        let scope = of(task).last_child.filter(|_| of(task).is_sub_swarm).unwrap_or(task);
        Lane { task, depth, critical: task == ROOT, keys: (scope, of(scope).keys) }
    };
    let (mut lanes, mut pending) = (Vec::with_capacity(facts.len()), vec![lane_of(ROOT, 0)]);
    while let Some(lane) = pending.pop() {
        let shown = of(lane.task).shown;
        lanes.extend(shown.then_some(lane));
        let first = pending.len();
        let children = std::iter::successors(of(lane.task).last_child, |child| of(*child).sibling);
        pending.extend(children.map(|task| lane_of(task, lane.depth + u16::from(shown))));
        if lane.critical {
            // Back from the child that ended last, each link is the one that ended last before it started.
            let mut by_end: Vec<usize> = (first..pending.len()).collect();
            by_end.sort_by_key(|index| std::cmp::Reverse(of(pending[*index].task).ended));
            let mut before = None;
            for index in by_end {
                let child = of(pending[index].task);
                if before.is_none_or(|before| child.ended <= before) {
                    (pending[index].critical, before) = (true, Some(child.started));
                }
            }
        }
    }
    lanes
}
