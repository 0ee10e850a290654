//! `print` and `history`: commands that change nothing.

use std::collections::HashMap;
use std::fmt::Write;

use crate::run::{Command, ROOT, State, TaskId, Verb, VersionId, Writer};
use crate::swarm::{Template, value};
use crate::text;

/// How many versions of a key are spelt out.
const MOST_VERSIONS: usize = 100;

pub fn query(state: &State, command: &Command) -> Result<String, String> {
    if command.verb == Verb::History {
        return state.key_named(command.name()).map(|newest| history(state, newest, None));
    }
    let expression = Template::expression(&command.rest)?;
    // As a debugger reads in the frame that stopped, and then further out.
    let places = super::causes(state).into_iter().take(1).chain([ROOT]);
    let mut results = places.map(|task| state.evaluate(task, &expression)).peekable();
    while results.next_if(Result::is_err).is_some() {}
    let reading = results.next().unwrap_or_else(|| state.evaluate(ROOT, &expression)).map_err(|why| {
        let keys = || state.tasks[ROOT].keys().iter().map(|(key, _)| key);
        let stranger =
            expression.names().find(|name| state.lookup(ROOT, name, &expression).is_none() && why.contains(name));
        stranger.map_or(why, |name| text::unknown("key", name, keys()))
    })?;
    Ok(value::pretty(&reading.value).into_owned())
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
        let now = value::pretty(&version.value);
        let _ = match version
            .previous
            .map(|before| text::difference(&value::pretty(&state.versions[before].value), &now))
        {
            None => writeln!(out, "{}\n", now.lines().map(|line| format!("+{line}")).collect::<Vec<_>>().join("\n")),
            Some(changes) if changes.is_empty() => writeln!(out, "(unchanged)\n"),
            Some(changes) => writeln!(out, "{changes}"),
        };
    }
    out.trim_end().to_owned()
}
