//! A run as one self-contained page. It has no script and loads nothing, and all text in it is escaped.

use std::collections::BTreeMap;
use std::fmt::Write;

use minijinja::HtmlEscape;

use super::graph::{self, Graph, Node};
use super::lanes::{self, Activity};
use super::markdown::{SPEND_COLUMNS, figures, spend_rows};
use super::transcript::{self, Block};
use crate::files::{self, THEMES};
use crate::run::{ROOT, State};
use crate::swarm::value;
use crate::text;

const MOST_LANES: usize = 500;
const LONGEST_PROMPT: usize = 20_000;
const ROW: usize = 22;

fn escape(text: &str) -> String {
    HtmlEscape(&text::inert(text)).to_string()
}

/// A bundled theme's palette, as CSS variables.
fn palette(theme: &str) -> String {
    #[derive(serde::Deserialize, Default)]
    struct Theme {
        palette: BTreeMap<String, String>,
    }
    let theme: Theme =
        files::bundled(&THEMES, theme).and_then(|text| files::parse_toml(theme, text).ok()).unwrap_or_default();
    theme.palette.iter().map(|(name, colour)| format!("--{name}:{colour};")).collect()
}

fn table<const N: usize>(class: &str, head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let row = |tag: &str, cells: [String; N]| {
        format!("<tr>{}</tr>", cells.map(|cell| format!("<{tag}>{}</{tag}>", escape(&cell))).concat())
    };
    format!(
        "<table class={class}>{}{}</table>",
        row("th", head.map(String::from)),
        rows.map(|cells| row("td", cells)).collect::<String>()
    )
}

fn graph_picture(state: &State) -> String {
    let Graph { rows, jumps } = Graph::of(state);
    let left = 24 + 14 * jumps.iter().map(|jump| jump.lane + 1).max().unwrap_or(0);
    let (x, y) = (|row: usize| left + 28 * rows[row].depth, |row: usize| row * ROW + 14);
    let mut out = format!("<svg width=100% height={}>", rows.len() * ROW + 8);
    let times = |taken: u32| if taken > 0 { format!(" <tspan class=count>×{taken}</tspan>") } else { String::new() };
    for (index, row) in rows.iter().enumerate() {
        let (x, y) = (x(index), y(index));
        let dot = |class: &str| format!("<circle class={class} cx={} cy={y} r=5 />", x + 6);
        let label = |class: &str, text: String| format!("<text class={class} x={} y={}>{text}</text>", x + 20, y + 4);
        let stem = format!("<path class=idle d='M{} {}v{}' />", x + 6, y.saturating_sub(ROW / 2 + 4), ROW + 8);
        out.push_str(&match &row.node {
            Node::Step(key) => {
                let (step, starts) = (&state.spec().steps[key], state.steps.get(key).map_or(0, |record| record.starts));
                let text = format!(
                    "{}{} <tspan class=dim>{}</tspan>",
                    escape(&step.id),
                    times(starts),
                    escape(&graph::describe(state, step))
                );
                dot(if starts > 0 { "taken" } else { "idle" }) + &label("name", text)
            }
            Node::Agent(agent) => dot("idle") + &label("name", escape(state.label(agent))),
            Node::Route { label: text, taken } => stem + &label("dim", format!("{}{}", escape(text), times(*taken))),
            Node::Below { .. } => stem,
            Node::End(_) => dot("idle") + &label("dim", "end".to_owned()),
        });
    }
    for jump in jumps {
        let (lane, class) = (left - 12 - 14 * jump.lane, if jump.taken > 0 { "taken" } else { "idle" });
        let _ = write!(
            out,
            "<path class={class} d='M{} {}H{lane}V{}H{}m-5 -4l5 4l-5 4' />",
            x(jump.from) + 6,
            y(jump.from),
            y(jump.to),
            x(jump.to) - 2
        );
    }
    out + "</svg>"
}

fn timeline_picture(state: &State) -> String {
    let (lanes, whole) = (lanes::lanes(state), state.now.ms.max(1) as f64);
    let mut out = "<p class=dim><b class=model>■</b> model <b class=tool>■</b> tool <b class=wait>■</b> waiting · ◆ critical path</p><div class=lanes>".to_owned();
    for lane in lanes.iter().take(MOST_LANES) {
        let (name, mark) = (escape(&state.path(lane.task)), if lane.critical { "◆" } else { "" });
        let _ = write!(
            out,
            "<a href=#t{} style='padding-left:{}em'>{name}</a><b>{mark}</b><div>",
            lane.task.number(),
            lane.depth
        );
        for (from, to, activity) in lanes::stretches(state, lane.task) {
            let class = match activity {
                Activity::Waiting => "wait",
                Activity::Inside => "inside",
                Activity::Tool => "tool",
                Activity::Model => "model",
            };
            let (start, took) = (from as f64 / whole * 100.0, to.saturating_sub(from));
            let _ = write!(
                out,
                "<i class={class} title='{class} {}' style='left:{start:.2}%;width:{:.2}%'></i>",
                text::span(took),
                took as f64 / whole * 100.0
            );
        }
        out.push_str("</div>");
    }
    let more = (lanes.len() > MOST_LANES)
        .then(|| format!("<p class=dim>The first {MOST_LANES} of {} tasks.</p>", lanes.len()));
    out + "</div>" + &more.unwrap_or_default()
}

fn transcript_of(state: &State, task: crate::run::TaskId) -> String {
    let piece = |block: Block| match block {
        Block::Request(_) => String::new(),
        Block::Title(_) => format!("<summary>{}</summary>", escape(&block.text(state))),
        Block::Attempt(_) => format!("<p class=dim>{}</p>", escape(&block.text(state))),
        _ => block.read(state, |text| {
            let shown =
                if let Block::Prompt(_) = block { &text[..text.floor_char_boundary(LONGEST_PROMPT)] } else { text };
            let (label, cut) =
                (block.label(state), if shown.len() < text.len() { "\n[cut; show --calls has it whole]" } else { "" });
            format!("<pre class='{label}'><small>{label}</small>{}{cut}</pre>", escape(shown.trim_end()))
        }),
    };
    format!(
        "<details id=t{}>{}</details>\n",
        task.number(),
        transcript::blocks(state, task).into_iter().map(piece).collect::<String>()
    )
}

/// The page, a piece at a time.
pub fn html(state: &State, live: bool) -> impl Iterator<Item = String> {
    let name = escape(&state.header.name);
    let mut out = format!(
        "<!doctype html><html><meta charset=utf-8><meta name=viewport content='width=device-width'>\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\"><title>{name}</title>\
         <style>:root{{{}}}@media(prefers-color-scheme:dark){{:root{{{}}}}}{}</style><h1>{name}</h1><dl>",
        palette("light.toml"),
        palette("dark.toml"),
        include_str!("page.css")
    );
    figures(state, live)
        .into_iter()
        .for_each(|(name, figure)| out.extend(["<div><dt>", name, "<dd>", &escape(&figure), "</div>"]));
    out.push_str("</dl>");
    let mut section = |title: &str, body: String| out.extend(["<h2>", title, "</h2>", &body, "\n"]);
    state
        .result()
        .into_iter()
        .for_each(|result| section("Result", format!("<pre>{}</pre>", escape(&value::pretty(result)))));
    if !state.is_finished() || !super::findings(state, live).is_empty() {
        section("Why", format!("<pre>{}</pre>", escape(&super::why(state, live))));
    }
    section("Graph", graph_picture(state));
    section("Timeline", timeline_picture(state));
    section("Spend", table("figures", SPEND_COLUMNS, spend_rows(state).into_iter()));
    let keys = state.tasks[ROOT].keys().iter().map(|(_, version)| &state.versions[*version]);
    section(
        "Blackboard",
        table(
            "words",
            ["Key", "Version", "Value"],
            keys.map(|key| [key.key.to_string(), key.number.to_string(), value::preview(&key.value, 200)]),
        ),
    );
    section("Transcripts", String::new());
    std::iter::once(out)
        .chain(transcript::tasks(state).map(|task| transcript_of(state, task)))
        .chain(["</html>\n".to_owned()])
}
