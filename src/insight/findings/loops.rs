//! Findings about flows: a loop that does not converge, and work that was skipped.

use indexmap::{IndexMap, IndexSet};

use super::{Finding, Lint, Run, finding};
use crate::run::{End, ROOT, State, Task, TaskId, TaskKind, Test, Who};
use crate::swarm::Limit;
use crate::text::{self, Name, counted};

/// Laps with the same values at the conditions before a loop is called endless.
const LAPS: usize = 3;
const LOOKS_BACK: usize = 300;

pub(super) struct EndlessLoop;

/// What a condition saw, apart from counters, which change on every lap whatever the work does.
fn substance(test: &Test) -> Vec<&(Name, Name)> {
    test.saw.iter().filter(|(path, _)| !path.starts_with("visits") && !path.starts_with("run.")).collect()
}

/// Where the flow would go if the loop ended well.
fn way_out(state: &State, flow: TaskId, cycle: &IndexSet<&Name>) -> String {
    let spec = state.spec();
    let steps = || {
        spec.inside(state.tasks[flow].step.as_ref())
            .iter()
            .filter(|key| cycle.contains(key))
            .map(|key| &spec.steps[key])
    };
    let is_outside = |id: &&str| steps().all(|step| &*step.id != *id);
    let routed = steps().flat_map(|step| &step.next).filter_map(|route| route.to.literal()).find(is_outside);
    let to = routed.or_else(|| Some(&spec.steps[steps().next_back()?.below.as_ref()?].id)).unwrap_or("end");
    if flow == ROOT { format!("reroute {to}") } else { format!("reroute {}/{to}", state.path(flow)) }
}

fn examine(run: &Run, flow: TaskId) -> Option<Finding> {
    let state = run.state;
    let recent: Vec<&Task> =
        state.children(flow).take(LOOKS_BACK).map(|id| &state.tasks[id]).filter(|task| !task.is_withdrawn()).collect();
    let latest = recent.first().filter(|latest| latest.visit as usize >= LAPS)?;
    let laps: Vec<&[&Task]> = recent[1..]
        .split_inclusive(|task| task.name == latest.name)
        .filter(|lap| lap[lap.len() - 1].name == latest.name)
        .collect();
    let cycle: IndexSet<&Name> =
        laps.iter().take(LAPS).flat_map(|lap| lap.iter()).filter_map(|task| task.step.as_ref()).collect();
    let mut tests: IndexMap<&Name, Vec<&Test>> = IndexMap::new();
    for test in laps.iter().flat_map(|lap| lap.iter()).filter_map(|task| task.route()).flat_map(|route| &route.tests) {
        tests.entry(&test.condition).or_default().push(test);
    }
    let is_unconditional = tests.is_empty();
    tests.retain(|_, seen| !substance(seen[0]).is_empty() && seen.iter().all(|test| test.held == seen[0].held));
    let is_stuck =
        |seen: &Vec<&Test>| seen.len() >= LAPS && seen[..LAPS].iter().all(|test| substance(test) == substance(seen[0]));
    let is_far_gone = f64::from(latest.visit) > state.limit(&Who::Run, Limit::Visits)? * 0.6 && laps.len() >= LAPS;
    let all_stuck = (!tests.is_empty() && tests.values().all(is_stuck)) || (is_unconditional && laps.len() >= LAPS);
    if !(all_stuck || (is_far_gone && !tests.is_empty())) {
        return None;
    }
    let in_order = state.spec().inside(state.tasks[flow].step.as_ref()).iter().filter(|key| cycle.contains(key));
    let names: Vec<&str> = in_order.map(|key| &*state.spec().steps[key].id).collect();
    let reason = match tests.iter().min_by_key(|(_, seen)| seen[0].held) {
        Some((condition, seen)) => format!("`{condition}` {} held", if seen[0].held { "always" } else { "never" }),
        None => "no route leads out".to_owned(),
    };
    let mut spent = crate::run::Totals::default();
    cycle.iter().filter_map(|key| state.steps.get(*key)).for_each(|step| spent.absorb(&step.spend));
    let summary = format!(
        "{} → {} has gone round {} and {reason}; these steps have cost {} in {}",
        names.join(" → "),
        names.first()?,
        counted(latest.visit as usize - 1, "time"),
        spent.cost_text(),
        counted(spent.calls as usize, "call")
    );
    let sight = |(condition, seen): (&&Name, &Vec<&Test>)| {
        let values: Vec<String> = seen[0].saw.iter().map(|(path, value)| format!("{path} = {value}")).collect();
        format!("`{condition}` last saw {}", values.join(", "))
    };
    let cure = "the fix only leaves the loop; `prompt STEP TEXT` or `system AGENT TEXT` can mend its cause".to_owned();
    Some(finding(summary, tests.iter().map(sight).chain([cure]).collect(), vec![way_out(state, flow, &cycle)]))
}

impl Lint for EndlessLoop {
    fn kind(&self) -> &'static str {
        "loop"
    }

    fn look(&self, run: &Run) -> Vec<Finding> {
        let is_going_round =
            |task: &Task| task.kind == TaskKind::Flow && task.work.as_ref().is_some_and(|work| work.reroute.is_none());
        run.in_open(|id, task| is_going_round(task).then(|| examine(run, id)).flatten())
    }
}

pub(super) struct Skipped;

impl Lint for Skipped {
    fn kind(&self) -> &'static str {
        "skipped"
    }

    fn look(&self, Run { state, .. }: &Run) -> Vec<Finding> {
        let Some(&first) = state.skipped.front() else { return Vec::new() };
        let line = |task: &TaskId| match state.tasks[*task].end() {
            Some(End::Skipped(why)) => format!("{}: {}", state.path(*task), text::clip(why, 200)),
            _ => state.path(*task),
        };
        let summary = match state.skipped.len() {
            1 => format!("{} was skipped, so its value is null", state.path(first)),
            count => format!("{} and {} more were skipped, so their values are null", state.path(first), count - 1),
        };
        let mut evidence: Vec<String> = state.skipped.iter().take(8).map(line).collect();
        evidence.extend((!state.is_tapped()).then(|| format!("to run it again, fork at {}", state.exact_path(first))));
        vec![finding(summary, evidence, Vec::new())]
    }
}
