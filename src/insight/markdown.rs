//! A run as a report in Markdown. Whatever a model or a file wrote is fenced or escaped, so it stays text.

use std::fmt::Write;

use super::transcript::{self, Block};
use crate::run::{NoteKind, ROOT, State, Totals};
use crate::swarm::value;
use crate::text::{self, span};

pub(super) const SPEND_COLUMNS: [&str; 8] =
    ["", "Calls", "Retries", "Input", "Cache read", "Cache write", "Output", "Cost"];

/// The figures that tell whether a swarm was worth it.
pub(super) fn figures(state: &State, live: bool) -> Vec<(&'static str, String)> {
    let total = &state.total;
    let figures = [
        ("Status", Some(super::headline(state, live, None))),
        ("Run", Some(state.header.id.clone())),
        (
            "Replies",
            state
                .header
                .script
                .as_ref()
                .map(|_| "scripted: no model was called, and costs are what it would have charged".to_owned()),
        ),
        (
            "Forked from",
            state
                .header
                .parent
                .as_ref()
                .map(|parent| format!("{parent}, which had spent {}", state.inherited.cost_text())),
        ),
        ("Elapsed", Some(span(state.now.ms))),
        ("Cost", Some(total.cost_text())),
        (
            "Left out of the cost",
            (total.unpriced_calls > 0)
                .then(|| format!("{} with no known price", text::counted(total.unpriced_calls as usize, "call"))),
        ),
        (
            "Estimated",
            (total.estimated_calls > 0)
                .then(|| format!("{} with no reported usage", text::counted(total.estimated_calls as usize, "call"))),
        ),
        (
            "Reused",
            (total.reused_calls > 0).then(|| {
                format!(
                    "{}, saving {}",
                    text::counted(total.reused_calls as usize, "call"),
                    text::dollars(total.reuse_saved_usd)
                )
            }),
        ),
        ("Retries", Some(total.retries.to_string())),
        ("Corrections by a person", Some(state.interventions.to_string())),
    ];
    figures.into_iter().filter_map(|(name, figure)| Some((name, figure?))).collect()
}

pub(super) fn spend_rows(state: &State) -> Vec<[String; 8]> {
    let row = |(name, spend): (&str, &Totals)| {
        let usage = spend.usage;
        let [a, b, c, d, e, f] =
            [spend.calls, spend.retries, usage.input, usage.cache_read, usage.cache_write, usage.output]
                .map(|count| count.to_string());
        [name.to_owned(), a, b, c, d, e, f, spend.cost_text()]
    };
    let agents = state.agents.iter().map(|(agent, record)| (state.label(agent), &record.spend));
    agents
        .chain(state.models.iter().map(|(model, spend)| (&**model, spend)))
        .chain([("total", &state.total)])
        .map(row)
        .collect()
}

fn inline(text: &str) -> String {
    let mut escaped = String::new();
    for c in text::clip(text, 400).chars() {
        escaped.extend("\\`*[]<>|&".contains(c).then_some('\\').into_iter().chain([c]));
    }
    escaped
}

fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}\n", text.trim_end())
}

/// The report, a piece at a time.
pub fn markdown(state: &State, live: bool) -> impl Iterator<Item = String> {
    let mut out = format!("# {}\n\n", inline(&state.header.name));
    figures(state, live)
        .into_iter()
        .for_each(|(name, figure)| out.extend(["- **", name, ":** ", &inline(&figure), "\n"]));
    if let Some(result) = state.result() {
        let _ = write!(out, "\n## Result\n\n{}", fenced(&value::pretty(result)));
    }
    if !state.is_finished() || !super::findings(state, live).is_empty() {
        let _ = write!(out, "\n## Why\n\n{}", fenced(&super::why(state, live)));
    }
    let _ = write!(out, "\n## Spend\n\n| {} |\n|---|{}\n", SPEND_COLUMNS.join(" | "), "--:|".repeat(7));
    spend_rows(state)
        .iter()
        .for_each(|row| out.extend(["| ", &row.each_ref().map(|cell| inline(cell)).join(" | "), " |\n"]));
    out.push_str("\n## Blackboard\n\n| Key | Version | Value |\n|---|--:|---|\n");
    for (key, version) in state.tasks[ROOT].keys() {
        let version = &state.versions[*version];
        let _ = writeln!(
            out,
            "| {} | {} | {} |",
            inline(key),
            version.number,
            inline(&value::preview(&version.value, 100))
        );
    }
    let notes: Vec<_> = state.notes.iter().filter(|note| note.kind != NoteKind::Breakpoint).collect();
    out.push_str(if notes.is_empty() { "" } else { "\n## Commands and notices\n\n" });
    notes.iter().for_each(|note| out.extend(["- ", &text::clock(note.at.ms), " ", &inline(&note.text), "\n"]));
    out.push_str("\n## Transcript\n");
    let piece = move |block: Block| match block {
        Block::Request(_) => String::new(),
        Block::Title(_) => format!("\n### {}\n", inline(&block.text(state))),
        Block::Attempt(_) => format!("\n*{}*\n", inline(&block.text(state))),
        // A long prompt is mostly what stands above already.
        Block::Prompt(id) if state.texts.length(id) > 4000 => {
            let text = block.text(state);
            format!(
                "\nprompt, the first 4,000 of {} bytes (`show --calls` has it whole):\n\n{}",
                text.len(),
                fenced(&text[..text.floor_char_boundary(4000)])
            )
        }
        _ => format!("\n{}:\n\n{}", block.label(state), block.read(state, fenced)),
    };
    std::iter::once(out).chain(transcript::tasks(state).flat_map(|task| transcript::blocks(state, task)).map(piece))
}
