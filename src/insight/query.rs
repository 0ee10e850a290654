//! `print` and `history`: commands that change nothing.

use std::collections::HashMap;
use std::fmt::Write;

use crate::run::{Command, ROOT, Role, State, TaskId, Verb, VersionId, Writer};
use crate::swarm::{Template, value};
use crate::text;

/// How many versions of a key are spelt out.
const MOST_VERSIONS: usize = 100;
const MOST_PLACES: usize = 100;
/// The longest value that is compared for a glance at the latest versions, which must fit in a frame.
const LONGEST_AT_A_GLANCE: usize = 32 << 10;

pub fn query(state: &State, command: &Command) -> Result<String, String> {
    if command.verb == Verb::History {
        return state.key_named(command.name()).map(|newest| history(state, newest, None));
    }
    let at_a_path =
        |(path, rest): (&str, &str)| Some((state.any_task(path.trim()).ok()?, Template::expression(rest).ok()?));
    let printed = Template::expression(&command.rest).and_then(|expression| print(state, &expression));
    match (printed, command.rest.rsplit_once('/').and_then(at_a_path)) {
        (Err(_), Some((task, expression))) => {
            let body = state.children(task).next().filter(|child| state.tasks[*child].role == Role::Body);
            Ok(value::pretty(&state.evaluate(body.unwrap_or(task), &expression)?.value).into_owned())
        }
        (printed, _) => printed,
    }
}

/// Reads where the run has stopped, as a debugger reads in a frame. With several such places they must agree.
fn print(state: &State, expression: &Template) -> Result<String, String> {
    let read = |task: TaskId| {
        let reading = state.evaluate(task, expression).ok()?;
        Some((reading.read.iter().map(|version| state.versions[*version].scope).max().unwrap_or(task), reading.value))
    };
    let readings: Vec<_> = match state.control.stopped_at.and_then(read) {
        Some(here) => vec![here],
        None => super::causes(state).into_iter().take(MOST_PLACES).filter_map(read).collect(),
    };
    match readings.first() {
        Some((_, first)) if readings.iter().all(|(_, other)| other == first) => Ok(value::pretty(first).into_owned()),
        Some(_) => {
            let forms = readings.iter().map(|(task, _)| format!("{}/{}", state.path(*task), expression.source));
            Err(text::ambiguous(&expression.source, forms.collect::<indexmap::IndexSet<_>>()))
        }
        None => {
            state.evaluate(ROOT, expression).map(|reading| value::pretty(&reading.value).into_owned()).or_else(|why| {
                let is_stranger = |name: &&str| state.lookup(ROOT, name, expression).is_none() && why.contains(name);
                let Some(name) = expression.names().find(is_stranger) else { return Err(why) };
                let scope = state.versions[state.key_named(name)?].scope;
                Ok(value::pretty(&state.evaluate(scope, expression)?.value).into_owned())
            })
        }
    }
}

/// A key's versions, each with its writer, its readers and what it changed: oldest first, or the `latest` few, newest first.
pub fn history(state: &State, newest: VersionId, latest: Option<usize>) -> String {
    let mut versions: Vec<VersionId> = state.lineage(newest).take(latest.unwrap_or(MOST_VERSIONS)).collect();
    let mut readers: HashMap<VersionId, Vec<TaskId>> = versions.iter().map(|id| (*id, Vec::new())).collect();
    for (id, task) in state.tasks.iter() {
        for version in task.read.iter().filter(|version| versions.last().is_some_and(|oldest| *version >= oldest)) {
            readers.entry(*version).and_modify(|readers| readers.extend((readers.last() != Some(&id)).then_some(id)));
        }
    }
    let earlier = state.versions[newest].number as usize - versions.len();
    let mut out = if earlier > 0 && latest.is_none() {
        format!("({} not shown)\n\n", text::counted(earlier, "earlier version"))
    } else {
        String::new()
    };
    if latest.is_none() {
        versions.reverse();
    }
    for id in versions {
        let version = &state.versions[id];
        let writer = match version.writer {
            Writer::Given => "given".to_owned(),
            Writer::Person => "set by you".to_owned(),
            Writer::Task(task) => format!(
                "written by {}{}",
                state.path(task),
                state.tasks[task].agent.as_ref().map(|agent| format!(" ({agent})")).unwrap_or_default()
            ),
        };
        let read_by = text::listing(readers[&id].iter().map(|task| state.path(*task)));
        let _ = writeln!(
            out,
            "== {} v{}: {writer} at {}, event {}",
            version.key,
            version.number,
            text::clock(version.at.ms),
            version.at.event
        );
        let _ = writeln!(out, "read by {}", if read_by.is_empty() { "nothing" } else { &read_by });
        let text = |id: VersionId| match latest {
            Some(_) => value::pretty_within(&state.versions[id].value, LONGEST_AT_A_GLANCE),
            None => Ok(value::pretty(&state.versions[id].value)),
        };
        let changes = match (version.previous.map(text), text(id)) {
            (None, now) => now.unwrap_or_else(Into::into).lines().map(|line| format!("+{line}\n")).collect(),
            (Some(Ok(before)), Ok(now)) => match text::difference(&before, &now) {
                changes if changes.is_empty() => "(unchanged)\n".to_owned(),
                changes => changes,
            },
            (_, now) => {
                let start = text::clip(&now.unwrap_or_else(Into::into), 300);
                format!("(too long to compare here)\n{start}\n")
            }
        };
        let _ = writeln!(out, "{changes}");
    }
    out.trim_end().to_owned()
}
