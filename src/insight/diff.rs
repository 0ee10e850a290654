//! Two runs compared task by task, from where they part.

use std::collections::HashMap;
use std::fmt::Write;

use indexmap::IndexSet;
use similar::{DiffTag, TextDiff};
use unicode_width::UnicodeWidthChar;

use super::transcript;
use crate::run::{ROOT, State, TaskId};
use crate::swarm::{Value, value};
use crate::text;

/// How many differing tasks are spelt out.
const MOST_TASKS: usize = 200;

/// What can differ in a task: its first request, its value and the route after it.
fn facts(state: &State, task: TaskId) -> [(&'static str, String); 3] {
    let row = &state.tasks[task];
    let request =
        state.first_call(row).map(|call| text::outline(&state.texts.get(call.body))).or(row.input().map(str::to_owned));
    let outcome = row
        .value
        .as_ref()
        .map_or_else(|| format!("({})", super::state_word(state, task)), |value| value::pretty(value).into_owned());
    [
        ("request", request.unwrap_or_default()),
        ("reply", outcome),
        ("route", transcript::route(state, task).unwrap_or_default()),
    ]
}

fn is_same(a: (&State, TaskId), b: (&State, TaskId)) -> bool {
    let sketch = |(state, task): (&State, TaskId)| {
        let row = &state.tasks[task];
        (
            state.first_call(row).map(|call| call.digest),
            row.input().map(str::to_owned),
            row.value.clone(),
            row.route().map(|route| route.to.clone()),
        )
    };
    sketch(a) == sketch(b)
}

fn wrapped(line: &str, width: usize) -> Vec<String> {
    let mut rows = vec![(String::new(), 0)];
    for c in text::inert(line).replace('\t', "    ").chars() {
        let cells = c.width().unwrap_or(0);
        match rows.last_mut().filter(|(_, used)| used + cells <= width) {
            Some((row, used)) => (row.push(c), *used += cells).0,
            None => rows.push((c.to_string(), cells)),
        }
    }
    rows.into_iter().map(|(row, used)| row + &" ".repeat(width.saturating_sub(used))).collect()
}

fn side_by_side(left: &str, right: &str, width: usize) -> String {
    let (half, mut out) = ((width - 7) / 2, String::new());
    let (old, new): (Vec<&str>, Vec<&str>) = (left.lines().collect(), right.lines().collect());
    let compared = TextDiff::configure().timeout(std::time::Duration::from_millis(200)).diff_slices(&old, &new);
    for change in compared.grouped_ops(1).into_iter().flatten() {
        let (tag, in_old, in_new) = change.as_tag_tuple();
        let column = |lines: &[&str]| lines.iter().flat_map(|line| wrapped(line, half)).collect::<Vec<_>>();
        let (left, right, blank) = (column(&old[in_old]), column(&new[in_new]), " ".repeat(half));
        for row in 0..left.len().max(right.len()) {
            let mark = |side: &[String], mark| if tag == DiffTag::Equal || row >= side.len() { ' ' } else { mark };
            let line = format!(
                "{} {} │ {} {}",
                mark(&left, '-'),
                left.get(row).unwrap_or(&blank),
                mark(&right, '+'),
                right.get(row).unwrap_or(&blank)
            );
            out.extend([line.trim_end(), "\n"]);
        }
    }
    out
}

/// In two columns when there is `width` for them, and otherwise as unified differences.
pub fn diff(a: &State, b: &State, width: Option<usize>) -> String {
    let compare = |left: &str, right: &str| {
        width
            .filter(|width| *width >= 60)
            .map_or_else(|| text::difference(left, right), |width| side_by_side(left, right, width))
    };
    let paths = |state| transcript::tasks(state).map(|task| (state.path(task), task)).collect::<Vec<_>>();
    let (in_a, in_b) = (paths(a), paths(b));
    let (of_a, of_b): (HashMap<_, _>, HashMap<_, _>) = (
        in_a.iter().map(|(path, task)| (path, *task)).collect(),
        in_b.iter().map(|(path, task)| (path, *task)).collect(),
    );
    let all: IndexSet<&String> = in_a.iter().chain(&in_b).map(|(path, _)| path).collect();
    let differs = |path: &&String| {
        of_a.get(*path).zip(of_b.get(*path)).is_none_or(|(left, right)| !is_same((a, *left), (b, *right)))
    };
    let differing: Vec<&String> = all.iter().copied().filter(differs).collect();
    let mut out = format!("- {} ({})\n+ {} ({})\n\n", a.header.id, a.header.name, b.header.id, b.header.name);
    let _ = match differing.first() {
        Some(path) => {
            writeln!(out, "They part at {path}. Of {}, {} differ.", text::counted(all.len(), "task"), differing.len())
        }
        None => writeln!(
            out,
            "They do not part: each of {} has the same request, value and route.",
            text::counted(all.len(), "task")
        ),
    };
    for path in differing.iter().take(MOST_TASKS) {
        let _ = match (of_a.get(*path), of_b.get(*path)) {
            (Some(left), Some(right)) => {
                let pairs = facts(a, *left).into_iter().zip(facts(b, *right)).filter(|(left, right)| left != right);
                pairs.into_iter().try_for_each(|((what, left), (_, right))| {
                    write!(out, "\n== {path}: {what}\n{}", compare(&left, &right))
                })
            }
            (Some(task), _) => {
                writeln!(out, "\n== {path}: only in the first\n- {}", text::clip(&facts(a, *task)[1].1, 200))
            }
            (_, task) => writeln!(
                out,
                "\n== {path}: only in the second\n+ {}",
                task.map(|task| text::clip(&facts(b, *task)[1].1, 200)).unwrap_or_default()
            ),
        };
    }
    if differing.len() > MOST_TASKS {
        let _ = writeln!(out, "\n== and {} more", differing.len() - MOST_TASKS);
    }
    let keys: IndexSet<_> = [a, b].iter().flat_map(|state| state.tasks[ROOT].keys()).map(|(key, _)| key).collect();
    for key in keys {
        let [left, right] = [a, b].map(|state| state.tasks[ROOT].key(key).map(|id| &state.versions[id].value));
        let glimpse = |held: Option<&Value>| held.map_or("(not written)".to_owned(), |held| value::preview(held, 2000));
        let changes = match left.zip(right) {
            _ if left == right => continue,
            Some((left, right)) => compare(&value::pretty(left), &value::pretty(right)),
            None => compare(&glimpse(left), &glimpse(right)),
        };
        let _ = write!(out, "\n== blackboard: {key}\n{changes}");
    }
    let spend = |state: &State| {
        let (total, took) = (&state.total, text::span(state.now.ms));
        format!(
            "{} paid, {} reused, {} tokens, {}, {took}",
            text::counted(total.calls as usize, "call"),
            total.reused_calls,
            text::quantity(total.usage.total()),
            total.cost_text()
        )
    };
    out + &format!("\n== spend\n- {}\n+ {}\n", spend(a), spend(b))
}
