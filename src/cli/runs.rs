//! `runs`.

use unicode_width::UnicodeWidthStr;

use super::Exit;
use super::output::{print, print_json};
use crate::config::Config;
use crate::recording;
use crate::text::{self, dollars};

#[derive(clap::Args)]
pub struct Runs {
    /// A JSON list, latest first
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub fn run(self) -> Exit {
        let runs = recording::runs();
        if self.json {
            return print_json(&runs);
        }
        let head = ["RUN", "SWARM", "STATUS", "STARTED", "ELAPSED", "CALLS", "TOKENS", "RETRIES", "EDITS", "COST"]
            .map(String::from);
        let row = |run: &recording::Summary| {
            let (elapsed, tokens) = (text::span((run.elapsed_s * 1000.0) as u64), text::quantity(run.tokens));
            let [calls, retries, edits] =
                [run.calls, run.retries, run.interventions.into()].map(|count| count.to_string());
            [
                run.id.clone(),
                text::clip(&run.name, 30),
                run.status.word().to_owned(),
                run.started(),
                elapsed,
                calls,
                tokens,
                retries,
                edits,
                run.cost_text(),
            ]
        };
        let rows: Vec<[String; 10]> = std::iter::once(head).chain(runs.iter().map(row)).collect();
        let widths: [usize; 10] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
        let line = |row: &[String; 10]| {
            let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
                let gap = " ".repeat(width - cell.width());
                if column < 4 { format!("{cell}{gap}") } else { format!("{gap}{cell}") }
            });
            cells.collect::<Vec<_>>().join("  ") + "\n"
        };
        let budget = Config::load()?.monthly_cost.map(|budget| format!(" of {}", dollars(budget))).unwrap_or_default();
        let month = format!(
            "\n{}; spent this month: {}{budget}\n",
            text::counted(runs.len(), "run"),
            dollars(recording::spent_this_month())
        );
        print(rows.iter().map(line).chain([month]))
    }
}
