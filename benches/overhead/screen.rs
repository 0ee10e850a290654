//! The screen: the real binary in a pseudo-terminal, and the cost of single frames.

use std::io::{Read, Write};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use swarm_tui::config::{Config, Environment};
use swarm_tui::recording::Recording;
use swarm_tui::tui::{App, Looks, Notice, Start, Theme};

use crate::lab::{BINARY, Cost, Lab, median, steps, wait};
use crate::mock;
use crate::workloads::WORKLOADS;

pub struct Terminal {
    output: Receiver<Vec<u8>>,
    screen: vt100::Parser,
    keys: Box<dyn Write + Send>,
    child: Child,
    began: Instant,
    since: Instant,
}

impl Terminal {
    pub fn open(lab: &Lab, line: &str) -> Self {
        let pair = portable_pty::native_pty_system()
            .openpty(portable_pty::PtySize { rows: 60, cols: 200, ..Default::default() })
            .unwrap();
        let device = || std::fs::File::options().read(true).write(true).open(pair.master.tty_name().unwrap()).unwrap();
        let began = Instant::now();
        let child = lab.command(BINARY, line).stdin(device()).stdout(device()).spawn().unwrap();
        let ((sender, output), mut reader, mut bytes) =
            (channel(), pair.master.try_clone_reader().unwrap(), [0; 1 << 16]);
        std::thread::spawn(move || {
            while reader
                .read(&mut bytes)
                .is_ok_and(|length| length > 0 && sender.send(bytes[..length].to_vec()).is_ok())
            {}
        });
        let screen = vt100::Parser::new(60.try_into().unwrap(), 200.try_into().unwrap(), 0);
        Self { output, screen, keys: pair.master.take_writer().unwrap(), child, began, since: began }
    }

    pub fn types(&mut self, keys: &str) {
        self.output.try_iter().for_each(|bytes| self.screen.process(&bytes));
        self.since = Instant::now();
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Milliseconds from the last key, or the start, until the screen shows `words`.
    pub fn until(&mut self, words: &str) -> f64 {
        while !self.screen.screen().contents().contains(words) {
            let first = self
                .output
                .recv_timeout(Duration::from_secs(60))
                .unwrap_or_else(|_| panic!("no `{words}` on\n{}", self.screen.screen().contents()));
            [first].into_iter().chain(self.output.try_iter()).for_each(|bytes| self.screen.process(&bytes));
        }
        self.since.elapsed().as_secs_f64() * 1000.0
    }

    pub fn quit(mut self) -> Cost {
        self.types("q");
        wait(self.child, self.began)
    }
}

fn fan(count: usize) -> String {
    format!(
        "[{{ id: all, each: range({count}) | list, agent: worker, prompt: '{{{{ item }}}}' }}, {{ id: bytes, value: all | join | length }}]"
    )
}

pub fn in_a_terminal() {
    for (workload, size, deltas) in WORKLOADS {
        let lab = Lab::new(&mock::url(deltas, 0, "english"), "chat", 64, &steps(workload, size));
        let shown = median(5, || {
            let mut terminal = Terminal::open(&lab, "run swarm.yaml");
            terminal.until("finished");
            terminal.quit()
        });
        println!(
            "{workload:7} on the screen {shown}  {:.2}x headless",
            shown.cpu / median(5, || lab.cli("run swarm.yaml")).cpu
        );
    }
    let lab = Lab::new(&mock::url(100, 100, "english"), "chat", 5000, &fan(5000));
    for seconds in [0, 5] {
        let mut idle = Terminal::open(&lab, "run swarm.yaml -x pause");
        let first = idle.until("Agents");
        std::thread::sleep(Duration::from_secs(seconds));
        println!("first frame {first:.0} ms, then idle for {seconds} s  {}", idle.quit());
    }
    let mut busy = Terminal::open(&lab, "run swarm.yaml");
    busy.until("5000 working");
    let press = |(key, words)| {
        std::thread::sleep(Duration::from_millis(70));
        busy.types(key);
        busy.until(words)
    };
    let mut times: Vec<f64> = [("7", "By agent"), ("1", "working")].into_iter().cycle().take(80).map(press).collect();
    times.sort_by(f64::total_cmp);
    // The run's result is how many bytes came, so this also shows that no delta was lost.
    busy.until(&(5000 * 100 * 4).to_string());
    busy.until("finished");
    println!(
        "5,000 streams: a key shows in {:.1} ms, {:.1} ms at the 95th percentile  {}",
        times[40],
        times[76],
        busy.quit()
    );
}

fn press(app: &mut App, code: KeyCode) {
    app.notice(Notice::Input(Event::Key(KeyEvent::from(code)), None));
}

/// The end of the recording called `run`.
pub fn replay(lab: &Lab) -> App {
    let setup = swarm_tui::cli::setup_with(Config::parse("", "").unwrap(), Environment::default());
    let start = Start::Replay(Recording::open(&lab.path("run")).unwrap());
    let mut app = App::new(start, setup, Theme::load("dark", Looks::default()).unwrap(), channel().0).unwrap();
    press(&mut app, KeyCode::End);
    while app.has_backlog() {
        app.catch_up();
    }
    app
}

/// Milliseconds from a key to the end of its frame at 200×60.
fn frame(app: &mut App, code: KeyCode) -> f64 {
    let (mut buffer, began) = (Buffer::empty(Rect::new(0, 0, 200, 60)), Instant::now());
    press(app, code);
    app.draw(&mut buffer);
    began.elapsed().as_secs_f64() * 1000.0
}

fn usual(app: &mut App, code: KeyCode) -> f64 {
    (0..20).map(|_| frame(app, code)).sum::<f64>() / 20.0
}

pub fn each_view(app: &mut App, indent: &str) {
    for (key, name) in ('1'..).zip(["overview", "tasks", "graph", "timeline", "board", "bus", "spend"]) {
        let (first, moving, back) =
            (frame(app, KeyCode::Char(key)), usual(app, KeyCode::Up), usual(app, KeyCode::Left));
        println!("{indent}{name:9} first frame {first:5.1} ms, later ones {moving:4.1} ms, a step back {back:5.1} ms");
    }
}

pub fn frames() {
    let lab = Lab::new(&mock::url(20, 100, "chinese"), "chat", 1000, &fan(1000));
    lab.cli("run swarm.yaml --record run");
    let mut app = replay(&lab);
    (0..10).for_each(|_| press(&mut app, KeyCode::Char('[')));
    println!("1,000 agents in mid-stream:");
    each_view(&mut app, "  ");
    let lab = Lab::new(
        &mock::url(1_250_000, 0, "english"),
        "anthropic",
        1,
        "[{ id: all, steps: [{ id: long, agent: writer, prompt: go, next: [{ if: visits.long < 2, to: long }] }] }]",
    );
    lab.cli("run swarm.yaml --record run");
    let mut app = replay(&lab);
    frame(&mut app, KeyCode::Null);
    let (opening, scrolling) = (frame(&mut app, KeyCode::Enter), usual(&mut app, KeyCode::PageUp));
    println!("a transcript of {:.0} MB: opened in {opening:.1} ms, a page up {scrolling:.1} ms", lab.megabytes("run"));
}
