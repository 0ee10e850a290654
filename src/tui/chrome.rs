//! What surrounds every view: the status line, the flow strip, the reason for a stop, the time bar and the footer.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Clear, Widget};
use unicode_width::UnicodeWidthStr;

use super::actions::{Action, BINDINGS, Situation};
use super::paint::{self, Row, ends, fit, glyph, plain, span};
use super::views::{Scene, Target, View};
use super::{Theme, coach};
use crate::insight::{self, Finding};
use crate::run::{NoteKind, ROOT, Standing, Status, TaskId, Wait, Who};
use crate::runtime::Verdict;
use crate::swarm::Limit;
use crate::text::{self, counted, dollars, quantity};

/// Keys and what they do, for an overlay that has its own.
pub type Hints = &'static [(&'static str, &'static str)];

/// Gives the room between the top lines and the time bar, and the part of it that is left for the view.
pub fn draw(
    buffer: &mut Buffer,
    scene: &Scene,
    now: &Situation,
    cause: Option<TaskId>,
    findings: &[Finding],
    hints: Option<Hints>,
) -> (Rect, Rect) {
    let guide = (coach::is_demo(scene.state) && scene.run.is_own()).then(|| coach::advice(&scene.run.timeline.head));
    let heights = [1, 1, buffer.area.height - 4 - u16::from(guide.is_some()), guide.is_some().into(), 1, 1];
    let [top, second, whole, guidance, time, bottom] =
        Layout::vertical(heights.map(Constraint::Length)).areas(buffer.area);
    let margin = |area: Rect| area.inner(Margin::new(1, 0));
    buffer.set_style(top, scene.theme.bar);
    status_line(buffer, margin(top), scene, cause);
    let tabs_width = tabs(buffer, margin(second), scene, now.view);
    strip(buffer, Rect { width: margin(second).width.saturating_sub(tabs_width + 2), ..margin(second) }, scene);
    let mut notices = banner(scene, usize::from(whole.width) - 4, usize::from(whole.height) / 5);
    notices.extend(findings.first().map(|first| {
        let more = if findings.len() > 1 { format!(" and {} more", findings.len() - 1) } else { String::new() };
        let said = fit(&first.summary, usize::from(whole.width).saturating_sub(more.len() + 13));
        Row::from(vec![
            span("⚑ ", scene.theme.warn),
            span(said + &more, scene.theme.warn),
            span("  w", scene.theme.key),
            span(" why", scene.theme.muted),
        ])
    }));
    let [above, body] = Layout::vertical([Constraint::Length(notices.len() as u16), Constraint::Fill(1)]).areas(whole);
    paint::rows(buffer, margin(above), notices);
    buffer.set_style(guidance, scene.theme.selected);
    paint::rows(buffer, margin(guidance), guide.map(|advice| span(advice, scene.theme.key).into()));
    time_bar(buffer, margin(time), scene);
    footer(buffer, margin(bottom), scene, now, hints);
    (whole, body)
}

fn status_line(buffer: &mut Buffer, area: Rect, Scene { state, run, theme, .. }: &Scene, cause: Option<TaskId>) {
    let (mark, style) = match state.status(run.was_live()) {
        Status::Running => ("▸", theme.busy),
        Status::Paused => ("‖", theme.warn),
        Status::Held if state.count(Standing::Failed) > 0 => ("!", theme.bad),
        Status::Held => ("?", theme.warn),
        Status::Stopped => ("⊘", theme.muted),
        Status::Finished if state.is_tapped() && state.result() != Some(&0.into()) => ("✗", theme.bad),
        Status::Finished => ("✓", theme.good),
    };
    let tags = [
        (run.is_replay(), "replay"),
        (!run.is_replay() && run.is_in_the_past(), "past"),
        (state.header.script.is_some(), "scripted"),
        (state.header.parent.is_some(), "fork"),
        (state.is_tapped(), "tap"),
    ];
    let mut left = vec![span(fit(&state.header.name, usize::from(area.width) / 5), theme.title)];
    left.extend(tags.iter().filter(|(shown, _)| *shown).map(|(_, tag)| span(format!(" [{tag}]"), theme.tool)));
    left.push(span(
        format!("  {mark} {}", text::inert(&insight::headline(state, run.was_live(), cause))),
        style.patch(theme.title),
    ));
    let budget = state.limit(&Who::Run, Limit::Cost).filter(|_| state.total.cost().is_some());
    let is_near = budget.is_some_and(|budget| state.total.usd >= budget * 0.8);
    let mut figures = vec![
        span(format!("{} tokens   ", state.total.tokens_text()), theme.muted),
        span(format!("{}   ", text::clock(state.now.ms)), theme.muted),
        span(
            format!("{}{}", if state.total.cost().is_none() { "cost " } else { "" }, state.total.cost_text()),
            if is_near { theme.bad } else { theme.title },
        ),
        span(budget.map(|budget| format!(" of {}", dollars(budget))).unwrap_or_default(), theme.muted),
    ];
    // The status matters more than the figures, which the Spend pane has too.
    let width = |spans: &[Span]| spans.iter().map(Span::width).sum::<usize>();
    while !figures.is_empty() && width(&left) + width(&figures) + 2 > area.width.into() {
        drop(if figures.len() > 2 { figures.remove(0) } else { figures.pop().unwrap_or_default() });
    }
    ends(buffer, area, left.into(), figures.into());
}

/// Gives the width that they take.
fn tabs(buffer: &mut Buffer, area: Rect, scene: &Scene, current: View) -> u16 {
    let tab = |(number, view): (usize, View)| match view == current {
        true => span(format!(" {number} {} ", view.name(scene.state)), scene.theme.selected.patch(scene.theme.key)),
        false if area.width >= 150 || (area.width >= 120 && current != View::Overview) => {
            span(format!(" {number} {} ", view.name(scene.state)), scene.theme.muted)
        }
        false if (view as usize) < current as usize => span(format!("{number} "), scene.theme.muted),
        false => span(format!(" {number}"), scene.theme.muted),
    };
    let tabs: Vec<Span> = (1..).zip(View::ALL).map(tab).collect();
    let width = tabs.iter().map(Span::width).sum::<usize>() as u16;
    if area.width < 100 && current == View::Overview {
        return 0;
    }
    let mut x = area.right().saturating_sub(width);
    for (tab, view) in tabs.into_iter().zip(View::ALL) {
        let place = Rect { x, width: tab.width() as u16, ..area }.intersection(area);
        scene.target(place, Target::Action(Action::Show(view)));
        x += place.width;
        tab.render(place, buffer);
    }
    width
}

/// The steps of the main flow, around the one that the run is at.
fn strip(buffer: &mut Buffer, area: Rect, Scene { state, theme, run, .. }: &Scene) {
    let keys = state.spec().inside(None);
    let latest = state.children(ROOT).next().and_then(|task| state.tasks[task].step.as_ref());
    let here = keys.iter().position(|key| Some(key) == latest).unwrap_or(0);
    let piece = |index: usize| {
        let (key, record) = (&keys[index], state.steps.get(&keys[index]));
        let task = record
            .and_then(|record| record.latest_task)
            .filter(|task| !state.tasks[*task].is_withdrawn() || record.is_some_and(|record| record.starts == 0));
        let ran_before = record.is_some_and(|record| record.starts > 0);
        let mark = task.map_or_else(
            || if ran_before { span("✓", theme.good) } else { span("·", theme.muted) },
            |task| glyph(state, task, theme),
        );
        let is_open = task.is_some_and(|task| state.open.contains(&task));
        let stop = insight::graph::breakpoint_on(run.breakpoints(), &insight::graph::Node::Step(key.clone()))
            .map_or("", |_| "●");
        let times = record.filter(|record| record.starts > 1).map(|record| format!(" ×{}", record.starts));
        let parts = task.and_then(|task| state.tasks[task].progress()).map(|(ended, all)| format!(" {ended}/{all}"));
        let style = if is_open {
            theme.title
        } else if ran_before {
            Style::new()
        } else {
            theme.muted
        };
        let counts = span(times.unwrap_or_default() + &parts.unwrap_or_default(), theme.muted);
        vec![
            span(if index == 0 { "" } else { " → " }, theme.border),
            mark,
            plain(" "),
            span(stop, theme.bad),
            span(fit(&state.spec().steps[key].id, 24), style),
            counts,
        ]
    };
    let (mut first, mut used) = (here, 0);
    for index in (0..keys.len().min(here + 2)).rev() {
        used += piece(index).iter().map(Span::width).sum::<usize>();
        if used + 1 > area.width.into() && index < here {
            break;
        }
        first = index;
    }
    let steps = (first..keys.len().min(first + usize::from(area.width) / 4)).flat_map(piece);
    let program = state.header.tap.as_ref().map(|words| span(fit(&words.join(" "), area.width.into()), theme.muted));
    Row::from_iter([span(if first > 0 { "…" } else { "" }, theme.muted)].into_iter().chain(steps).chain(program))
        .render(area, buffer);
}

/// Why the first held task is held, what it is about to send, and what can be done.
fn banner(Scene { state, theme, held, preview, .. }: &Scene, width: usize, most_rows: usize) -> Vec<Row> {
    let Some(task) = *held else { return Vec::new() };
    let mark = glyph(state, task, theme);
    let reason = insight::waiting_for(state, task);
    let others = state.count(Standing::Held) + state.count(Standing::Failed) + state.count(Standing::Paused) - 1;
    let said = format!(
        "{}{}: {}",
        state.path(task),
        if others > 0 { format!(" (and {others} more)") } else { String::new() },
        reason.strip_prefix("a person: ").unwrap_or(&format!("waits for {reason}"))
    );
    let mut rows = paint::wrap(
        &[mark.clone(), plain(" "), span(text::clip(&said, width * 4), mark.style)],
        width + 2,
        &plain("  "),
    );
    rows.truncate(most_rows.clamp(1, 4));
    let is_paused = state.tasks[task].wait() == Some(&Wait::Paused);
    match preview
        .filter(|_| is_paused || matches!(state.tasks[task].wait(), Some(Wait::Limit { .. } | Wait::Interrupted)))
    {
        Some(Ok(preview)) => {
            let tokens = preview.tokens;
            let parts = [
                ("system", tokens.system),
                ("tools", tokens.tools),
                ("history", tokens.history),
                ("prompt", tokens.prompt),
            ];
            let markup =
                preview.total_tokens.saturating_sub(parts.iter().fold(0, |sum, (_, count)| count.saturating_add(sum)));
            let parts = parts.into_iter().chain((markup > 0).then_some(("markup", markup)));
            let split = text::listing(parts.map(|(name, count)| format!("{name} {}", quantity(count))));
            let cost = preview
                .prompt_usd
                .zip(preview.most_usd)
                .map_or("price unknown".to_owned(), |(least, most)| format!("{} to {}", dollars(least), dollars(most)));
            let said = format!("about to send {} tokens ({split}) · {cost} ·", quantity(preview.total_tokens));
            rows.extend(paint::wrap(
                &[plain("  "), span(said, theme.muted), span(" R", theme.key), span(" request", theme.muted)],
                width + 2,
                &plain("  "),
            ));
        }
        Some(Err(why)) => rows.push(span(format!("  {}", fit(why, width)), theme.bad).into()),
        None => {}
    }
    if !is_paused {
        let ways = fit(&insight::remedies(state, task).join("  ·  "), width.saturating_sub(4));
        rows.push(vec![span("  a  ", theme.key), span(ways, theme.muted)].into());
    }
    rows
}

fn time_bar(buffer: &mut Buffer, area: Rect, scene: &Scene) {
    let Scene { state, run, theme, .. } = scene;
    let head = &run.timeline.head;
    let label = match (run.is_in_the_past(), run.is_live()) {
        _ if run.loading && run.timeline.progress() < 0.98 => {
            format!("reading {:.0}%", run.timeline.progress() * 100.0)
        }
        (true, _) => {
            let speed = if run.speed < 1.0 { format!("1/{}", 1.0 / run.speed) } else { run.speed.to_string() };
            format!(
                "{} {speed}× · event {} of {}",
                if run.is_playing() { "▸" } else { "‖" },
                state.now.event,
                head.now.event
            )
        }
        (false, true) => "live".to_owned(),
        (false, false) => format!("end · {}", counted(head.now.event as usize, "event")),
    };
    let bar = Rect { width: area.width.saturating_sub(label.width() as u16 + 1), ..area };
    let cell_of = |ms: u64| {
        (ms as f64 / head.now.ms.max(state.now.ms).max(1) as f64 * f64::from(bar.width.saturating_sub(1))) as usize
    };
    let here = if run.is_in_the_past() { cell_of(state.now.ms) } else { usize::from(bar.width).saturating_sub(1) };
    let mut cells: Vec<Span> = (0..usize::from(bar.width))
        .map(|cell| if cell <= here { span("━", theme.focus) } else { span("─", theme.border) })
        .collect();
    let marks = head.notes.iter().rev().take(500).map(|note| {
        (cell_of(note.at.ms), span("◆", if note.kind == NoteKind::Command { theme.warn } else { theme.bad }))
    });
    for (cell, mark) in marks.chain([(here, span("●", theme.key))]) {
        cells.get_mut(cell).into_iter().for_each(|slot| *slot = mark.clone());
    }
    scene.target(bar, Target::TimeBar);
    ends(buffer, area, cells.into(), span(label, if run.is_in_the_past() { theme.warn } else { theme.muted }).into());
}

pub fn hint(key: &str, word: &str, theme: &Theme) -> [Span<'static>; 2] {
    [span(key, theme.key), span(format!(" {word}  "), theme.muted)]
}

fn footer(buffer: &mut Buffer, area: Rect, scene: &Scene, now: &Situation, own: Option<Hints>) {
    if let Some(hints) = own {
        return Row::from_iter(hints.iter().flat_map(|(key, word)| hint(key, word, scene.theme))).render(area, buffer);
    }
    let always = [(":", "command", Action::Palette), ("?", "help", Action::Help), ("q", "quit", Action::Quit)];
    let width = |(key, word, _): &(&str, &str, Action)| (key.width() + word.len() + 3) as u16;
    let mut room = (area.width + 2).saturating_sub(always.iter().map(width).sum());
    let applying =
        BINDINGS.iter().filter_map(|binding| Some((binding.first_key(), (binding.hint)(now)?, binding.action)));
    let mut x = area.x;
    for entry in
        applying.take_while(|entry| room.checked_sub(width(entry)).map(|left| room = left).is_some()).chain(always)
    {
        let place = Rect { x, width: width(&entry), ..area }.intersection(area);
        Row::from_iter(hint(entry.0, entry.1, scene.theme)).render(place, buffer);
        scene.target(place, Target::Action(entry.2));
        x += place.width;
    }
}

/// A verdict, over the bottom right of the view.
pub fn toast(buffer: &mut Buffer, body: Rect, theme: &Theme, verdict: &Verdict) {
    let (mark, said, style) = match verdict {
        Ok(said) => ("✓", said, theme.good),
        Err(why) => ("!", why, theme.bad),
    };
    let rows = paint::wrap_text(&format!("{mark} {}", said.trim()), usize::from(body.width) - 6, style);
    let (width, height) =
        (rows.iter().map(Row::width).max().unwrap_or(0) as u16 + 2, (rows.len() as u16).min(body.height));
    let area =
        Rect { x: body.right().saturating_sub(width + 2), y: body.bottom().saturating_sub(height + 1), width, height }
            .intersection(body);
    wipe(buffer, area, theme.base.patch(theme.bar));
    paint::rows(buffer, area.inner(Margin::new(1, 0)), rows);
}

/// Clears room for something drawn over the view.
pub fn wipe(buffer: &mut Buffer, area: Rect, style: Style) {
    Clear.render(area, buffer);
    buffer.set_style(area, style);
    // A wide character just outside would spill over the edge.
    for y in (area.top()..area.bottom()).filter(|_| area.x > 0) {
        if buffer[(area.x - 1, y)].symbol().width() > 1 {
            buffer[(area.x - 1, y)].set_char(' ');
        }
    }
}
