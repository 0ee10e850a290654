//! Draws the README's picture, the real screen at one moment of a scripted run: `cargo run --example picture`.

use std::error::Error;
use std::fmt::Write;
use std::time::{Duration, Instant};

use minijinja::HtmlEscape;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use swarm_tui::config::{Config, Environment};
use swarm_tui::run::Command;
use swarm_tui::runtime::{self, NewRun};
use swarm_tui::tui::{App, Looks, Start, Theme};

const SIZE: (u16, u16) = (140, 34);
const CELL: (f32, f32) = (8.4, 17.0);

fn svg(buffer: &Buffer) -> Result<String, std::fmt::Error> {
    let (width, height) = (f32::from(SIZE.0) * CELL.0, f32::from(SIZE.1) * CELL.1);
    let (mut paper, mut ink) = (String::new(), String::new());
    for (y, row) in buffer.content.chunks(SIZE.0.into()).enumerate() {
        let mut x = 0;
        for run in row.chunk_by(|a, b| a.style() == b.style()) {
            let (left, top, cell) = (x as f32 * CELL.0, y as f32 * CELL.1, &run[0]);
            let cells = run.len() as f32 * CELL.0 + 0.5;
            write!(
                paper,
                "<rect x='{left:.1}' y='{top}' width='{cells:.1}' height='{}' fill='{}'/>",
                CELL.1 + 0.5,
                cell.bg
            )?;
            // Each character has its own place, so the columns hold in any font.
            let marks = || run.iter().zip(x..).filter(|(cell, _)| cell.symbol() != " ");
            let places: Vec<String> = marks().map(|(_, x)| format!("{:.1}", x as f32 * CELL.0)).collect();
            let text: String = marks().map(|(cell, _)| cell.symbol()).collect();
            let bold = if cell.modifier.contains(Modifier::BOLD) { " font-weight='bold'" } else { "" };
            if !text.is_empty() {
                writeln!(
                    ink,
                    "<text x='{}' y='{}' fill='{}'{bold}>{}</text>",
                    places.join(" "),
                    top + 13.0,
                    cell.fg,
                    HtmlEscape(&text)
                )?;
            }
            x += run.len();
        }
    }
    let font = "font-family='DejaVu Sans Mono, Menlo, Consolas, monospace' font-size='14'";
    Ok(format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' {font}>\n{paper}\n{ink}</svg>\n"
    ))
}

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let setup = swarm_tui::cli::setup_with(Config::parse("", "")?, Environment::default());
    let (sources, _) = runtime::find_swarm("review-loop")?;
    let script = Some(runtime::script_beside(&sources, None)?);
    let inputs = [("topic".to_owned(), "Do free buses cut traffic?".into())].into();
    let run = NewRun { sources, script, inputs, record: Some(scratch.path().join("run")), ..NewRun::default() };
    let mut session = runtime::start(run, setup.clone())?;
    session.command(Command::parse("break draft if visits.draft == 3")?)?;
    let theme = Theme::load("dark", Looks { true_colour: true, ..Looks::default() })?;
    let (sender, _notices) = std::sync::mpsc::channel();
    let mut app = App::new(Start::Live(Box::new(session), Vec::new()), setup, theme, sender)?;
    let (began, mut buffer) = (Instant::now(), Buffer::empty(Rect::new(0, 0, SIZE.0, SIZE.1)));
    while !buffer.content.iter().map(|cell| cell.symbol()).collect::<String>().contains("breakpoint 1") {
        if began.elapsed() > Duration::from_secs(60) {
            return Err("the run never reached its breakpoint".into());
        }
        std::thread::sleep(Duration::from_millis(200));
        app.catch_up();
        buffer.reset();
        app.draw(&mut buffer);
    }
    app.close();
    Ok(std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/screen.svg"), svg(&buffer)?)?)
}
