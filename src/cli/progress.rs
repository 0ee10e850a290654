//! Headless progress on stderr: a line for each thing that happens, thinned to a summary when they come fast.

use super::output::tell;
use crate::insight;
use crate::run::{End, Event, Record, State, TaskKind, Wait};
use crate::text::{self, span};

/// How many lines may come in a burst. One more is earned every `LINE_EVERY_MS`.
const BURST: u64 = 40;
const LINE_EVERY_MS: u64 = 250;
const SUMMARY_EVERY_MS: u64 = 2000;

pub struct Progress {
    /// The time up to which lines have been paid for.
    spent_until_ms: u64,
    summarised_ms: u64,
    thinned: bool,
    reported: Vec<&'static str>,
}

fn line(state: &State, event: &Event) -> Option<String> {
    Some(match event {
        Event::Ended { task, end: End::Skipped(why), .. } => format!("skipped {}: {why}", state.path(*task)),
        Event::Ended { task, end: end @ (End::Done | End::Failed), .. } => {
            let row = Some(&state.tasks[*task])
                .filter(|row| matches!(row.kind, TaskKind::Agent | TaskKind::Run | TaskKind::Tool))?;
            let agent = row
                .agent
                .as_ref()
                .filter(|agent| row.kind == TaskKind::Agent && **agent != row.name)
                .map(|agent| format!(" ({agent})"));
            let word = if *end == End::Done { "done" } else { "failed" };
            format!(
                "{word} {}{} in {}",
                state.path(*task),
                agent.unwrap_or_default(),
                span(state.now.ms - row.started.ms)
            )
        }
        Event::Failed { call, fault, .. } => {
            format!("failed {}: {}", state.path(state.calls[*call].task), text::clip(&fault.message, 200))
        }
        Event::Waiting { task, wait }
            if wait.needs_a_person() && *wait != Wait::Paused && state.open.contains(task) =>
        {
            format!("held {}: waits for {}", state.path(*task), text::clip(&insight::waiting_for(state, *task), 200))
        }
        Event::Paused { task, .. } => format!("paused at {}", state.path(*task)),
        _ => return None,
    })
}

impl Progress {
    pub fn new(state: &State) -> Self {
        Self { spent_until_ms: state.now.ms, summarised_ms: state.now.ms, thinned: false, reported: Vec::new() }
    }

    pub fn note(&mut self, state: &State, records: &[Record]) {
        let (now, mut lines) = (state.now.ms, Vec::new());
        for record in records {
            if let Event::Warned { message } = &record.event {
                lines.push(format!("warning: {message}"));
            } else if self.spent_until_ms >= now + BURST * LINE_EVERY_MS {
                self.thinned = true;
            } else if let Some(line) = line(state, &record.event) {
                self.spent_until_ms = self.spent_until_ms.max(now) + LINE_EVERY_MS;
                lines.push(line);
            }
        }
        if now >= self.summarised_ms + SUMMARY_EVERY_MS && !state.is_finished() {
            self.summarised_ms = now;
            let total = &state.total;
            lines.extend(std::mem::take(&mut self.thinned).then(|| {
                format!("so far {} calls, {} in flight, cost {}", total.calls, total.in_flight, total.cost_text())
            }));
            for finding in insight::findings(state, true) {
                if !self.reported.contains(&finding.kind) {
                    self.reported.push(finding.kind);
                    lines.push(format!("finding: {}", finding.summary));
                }
            }
        }
        lines.iter().for_each(|line| tell(&format!("{}  {line}", text::clock(now))));
    }
}
