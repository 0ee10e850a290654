//! Spend: tokens and dollars by agent, model and step, the rate over time, the budget and how full each context is.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::{Pane, Scene, Subject};
use crate::run::{State, Totals, Who};
use crate::swarm::Limit;
use crate::text::{self, Name, counted, dollars, quantity};
use crate::tui::paint::{self, Row, bar, pad, plain, span};

/// The share of its model's context that an agent's latest request took.
fn context(state: &State, agent: &Name) -> Option<f64> {
    let call = &state.calls[state.agents.get(agent)?.latest_call?];
    Some(call.context_tokens() as f64 / state.window(&call.model)?.max(1) as f64)
}

/// What bars compare: dollars where every price is known, and otherwise tokens.
fn weight(state: &State, usd: f64, tokens: u64) -> f64 {
    if state.total.unpriced_calls == 0 { usd } else { tokens as f64 }
}

/// Spend over the last minutes as `height` rows of columns, and the rate of the last minute.
fn rate(scene: &Scene, width: usize, height: usize) -> (Vec<Row>, String) {
    let (state, now) = (scene.state, scene.state.now.ms / 1000);
    // A column is the rate over its stretch of the run, or of the last half hour of a long one.
    let shown = (now + 1).min(1800) as usize;
    let mut amounts = vec![0.0; shown];
    for second in state.seconds.iter().rev().take_while(|second| ((now - second.second) as usize) < shown) {
        amounts[shown - 1 - (now - second.second) as usize] += weight(state, second.usd, second.tokens);
    }
    let stretch = |column: usize| &amounts[column * shown / width..((column + 1) * shown).div_ceil(width)];
    let columns: Vec<f64> = (0..width).map(stretch).map(|part| part.iter().sum::<f64>() / part.len() as f64).collect();
    let highest = columns.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let level = |row: usize, amount: &f64| {
        ((amount / highest * (height * 8) as f64).ceil() as usize).saturating_sub(row * 8).min(8)
    };
    let line = |row: usize| {
        Row::from_iter(columns.iter().map(|amount| match level(row, amount) {
            0 => span(if row == 0 { "▁" } else { " " }, scene.theme.border),
            level => span(["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"][level - 1], scene.theme.busy),
        }))
    };
    let recent = state.seconds.iter().rev().take_while(|second| now - second.second < 60);
    let a_minute = recent.map(|second| weight(state, second.usd, second.tokens)).fold(0.0, |sum, amount| sum + amount)
        * 60_000.0
        / state.now.ms.clamp(10_000, 60_000) as f64;
    let said =
        if state.total.unpriced_calls == 0 { dollars(a_minute) } else { format!("{} tok", quantity(a_minute as u64)) };
    ((0..height).rev().map(line).collect(), format!("{said}/min"))
}

/// How much of the limit in force is used.
fn budget(scene: &Scene, width: usize) -> Row {
    let (state, theme, total) = (scene.state, scene.theme, &scene.state.total);
    let (used, limit, show): (f64, _, fn(f64) -> String) = match total.cost() {
        Some(usd) => (usd, Limit::Cost, dollars),
        None => (total.unpriced_tokens as f64, Limit::Tokens, |tokens| format!("{} tokens", quantity(tokens as u64))),
    };
    let Some(allowed) = state.limit(&Who::Run, limit) else {
        return span("no budget; :limit cost N sets one", theme.muted).into();
    };
    let share = if allowed > 0.0 { used / allowed } else { 1.0 };
    let said = format!(" {:.0}% of {}", share * 100.0, show(allowed));
    let cells = width.saturating_sub(said.len());
    let filled = ((share.min(1.0) * cells as f64).ceil() as usize).min(cells);
    vec![
        span("━".repeat(filled), if share >= 0.8 { theme.bad } else { theme.good }),
        span("─".repeat(cells - filled), theme.border),
        span(said, theme.muted),
    ]
    .into()
}

fn small(buffer: &mut Buffer, area: Rect, scene: &Scene, mut pane: Pane) -> Option<Subject> {
    let (state, theme) = (scene.state, scene.theme);
    let inside = pane.frame(buffer, area, scene, "Spend", &counted(state.total.calls as usize, "call"));
    let (width, idle) = (usize::from(inside.width), Totals::default());
    let spend_of = |agent: &Name| state.agents.get(agent).map_or(&idle, |record| &record.spend);
    let size = |agent: &Name| weight(state, spend_of(agent).usd, spend_of(agent).usage.total());
    let mut agents: Vec<(&Name, f64)> = state.agent_names().into_iter().map(|agent| (agent, size(agent))).collect();
    let extras = (usize::from(inside.height).saturating_sub(agents.len().min(4))).min(3);
    let [list, below] = Layout::vertical([Constraint::Fill(1), Constraint::Length(extras as u16)]).areas(inside);
    if agents.len() > list.height.into() {
        agents.sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    let most = agents.iter().map(|(_, size)| *size).fold(f64::MIN_POSITIVE, f64::max);
    let name_width = agents
        .iter()
        .take(50)
        .map(|(agent, _)| state.label(agent).width())
        .max()
        .unwrap_or(0)
        .min(width.saturating_sub(15));
    let row = |index: usize| {
        let ((agent, size), spend) = (agents[index], spend_of(agents[index].0));
        let figures =
            [span(format!("{:>6}", spend.tokens_text()), theme.muted), plain(format!(" {:>8}", spend.cost_text()))];
        let name = format!(
            "{} {}",
            pad(state.label(agent), name_width),
            bar(size / most, width.saturating_sub(name_width + 16))
        );
        Row::from_iter(
            [span(name.chars().take(width.saturating_sub(15)).collect::<String>(), theme.agent(state, agent))]
                .into_iter()
                .chain(figures),
        )
    };
    let selected = pane.list(buffer, list, scene, agents.len(), row);
    let (mut spark, a_minute) = rate(scene, width.saturating_sub(14), 1);
    spark.iter_mut().for_each(|row| row.push_span(span(format!("{a_minute:>14}"), theme.muted)));
    let fullest = state
        .agents
        .keys()
        .filter_map(|agent| Some((agent, context(state, agent)?)))
        .max_by(|a, b| a.1.total_cmp(&b.1));
    let fullest = fullest.map(|(agent, share)| {
        span(format!("context {:.0}%: {}", share * 100.0, state.label(agent)), theme.muted).into()
    });
    paint::rows(buffer, below, [budget(scene, width)].into_iter().chain(spark).chain(fullest));
    selected.map(|index| Subject::Agent(agents[index].0.clone()))
}

enum Entry<'s> {
    Heading(&'static str),
    Spend(&'s str, &'s Totals, Style, Option<Subject>),
}

fn table_row(scene: &Scene, entry: &Entry, width: usize, most: f64) -> Row {
    let (state, theme) = (scene.state, scene.theme);
    let name_width = width.saturating_sub(62).clamp(8, 30);
    let cells = |cells: [String; 8]| {
        cells.iter().zip([6, 6, 8, 8, 8, 8, 10, 8]).map(|(cell, width)| format!("{cell:>width$}")).collect::<String>()
    };
    match entry {
        Entry::Heading("") => Row::default(),
        Entry::Heading(title) => {
            let heads = [
                "calls",
                "retry",
                "input",
                "cache r",
                "cache w",
                "output",
                "cost",
                if *title == "By agent" { "context" } else { "" },
            ];
            vec![span(pad(title, name_width), theme.heading), span(cells(heads.map(String::from)), theme.muted)].into()
        }
        Entry::Spend(name, spend, style, subject) => {
            let full = if let Some(Subject::Agent(agent)) = subject { context(state, agent) } else { None };
            let [a, b, c, d, e, f] = [
                spend.calls,
                spend.retries,
                spend.usage.input,
                spend.usage.cache_read,
                spend.usage.cache_write,
                spend.usage.output,
            ]
            .map(quantity);
            let figures = cells([
                a,
                b,
                c,
                d,
                e,
                f,
                spend.cost_text(),
                full.map(|share| format!("{:.0}%", share * 100.0)).unwrap_or_default(),
            ]);
            let share = bar(
                weight(state, spend.usd, spend.usage.total()) / most,
                width.saturating_sub(name_width + 64).min(60),
            );
            vec![span(pad(name, name_width), *style), plain(figures), span(format!("  {share}"), *style)].into()
        }
    }
}

pub(super) fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene, mut pane: Pane) -> Option<Subject> {
    if !pane.is_whole {
        return small(buffer, area, scene, pane);
    }
    let (state, theme, total) = (scene.state, scene.theme, &scene.state.total);
    let note = if state.header.script.is_some() {
        "scripted: what the models would have charged"
    } else {
        "~ holds an estimate · +? leaves out unpriced calls"
    };
    let inside = pane.frame(buffer, area, scene, "Spend", note);
    let chart_height = (inside.height / 6).clamp(1, 8);
    let [summary, chart, _, list] = Layout::vertical([
        Constraint::Length(3),
        Constraint::Length(chart_height),
        Constraint::Length(1),
        Constraint::Fill(1),
    ])
    .areas(inside);
    let width = usize::from(inside.width);
    let figure = |(name, figure): (&str, String)| -> [Span<'static>; 2] {
        [span(format!("{name} "), theme.muted), span(format!("{figure}    "), theme.title)]
    };
    let worth = [
        ("cost", total.cost_text()),
        ("elapsed", text::span(state.now.ms)),
        ("retries", total.retries.to_string()),
        ("corrections", state.interventions.to_string()),
    ];
    let (columns, a_minute) = rate(scene, width, chart_height.into());
    let reuse = format!("{} ({})", dollars(total.reuse_saved_usd), counted(total.reused_calls as usize, "call"));
    let saved = [("rate", a_minute), ("cache saved", dollars(total.cache_saved_usd)), ("reuse saved", reuse)]
        .into_iter()
        .chain(state.forked_at.map(|_| ("inherited", state.inherited.cost_text())));
    paint::rows(
        buffer,
        summary,
        [
            Row::from_iter(worth.into_iter().flat_map(figure)),
            Row::from_iter(saved.flat_map(figure)),
            budget(scene, width),
        ],
    );
    paint::rows(buffer, chart, columns);
    let agents = state.agents.iter().map(|(agent, record)| {
        Entry::Spend(state.label(agent), &record.spend, theme.agent(state, agent), Some(Subject::Agent(agent.clone())))
    });
    let models = state.models.iter().map(|(model, spend)| {
        Entry::Spend(
            if width > 100 { model } else { model.rsplit('/').next().unwrap_or(model) },
            spend,
            theme.tool,
            None,
        )
    });
    let steps = state
        .steps
        .iter()
        .filter(|(_, record)| record.spend.calls > 0)
        .map(|(step, record)| Entry::Spend(step, &record.spend, theme.busy, Some(Subject::Step(step.clone()))));
    let heading = |title| [Entry::Heading(""), Entry::Heading(title)];
    let entries: Vec<Entry> = [Entry::Heading("By agent")]
        .into_iter()
        .chain(agents)
        .chain(heading("By model"))
        .chain(models)
        .chain(heading("By step").into_iter().filter(|_| !state.is_tapped()))
        .chain(steps)
        .collect();
    let most = weight(state, total.usd, total.usage.total()).max(f64::MIN_POSITIVE);
    let selected =
        pane.list(buffer, list, scene, entries.len(), |index| table_row(scene, &entries[index], width, most))?;
    if let Entry::Spend(.., subject) = &entries[selected] { subject.clone() } else { None }
}
