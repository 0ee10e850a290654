//! The screen: snapshots of every view, and the main flows by keystroke in a real pseudo-terminal.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use swarm_tui::recording::Recording;
use swarm_tui::tui::{App, Looks, Notice, Start, Theme};
use unicode_width::UnicodeWidthStr;

use crate::support::lab::{BINARY, Lab};
use crate::support::server::{Response, chunk};
use crate::support::sim::{Sim, setup};
use crate::support::{REVIEW_LOOP, reviews, says, swarm, until};

fn replay(sim: &Sim, looks: Looks) -> App {
    let recording = Recording::bundled("run", sim.recording().into_bytes().leak());
    let mut app = App::new(
        Start::Replay(recording),
        setup(),
        Theme::load(&looks.theme_name(None), looks).unwrap(),
        std::sync::mpsc::channel().0,
    )
    .unwrap();
    press(&mut app, KeyCode::End);
    while app.has_backlog() {
        app.catch_up();
    }
    app
}

fn press(app: &mut App, code: KeyCode) {
    app.notice(Notice::Input(Event::Key(KeyEvent::from(code)), None));
}

fn frame(app: &mut App, width: u16, height: u16) -> String {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    app.draw(&mut buffer);
    let line = |row: &[ratatui::buffer::Cell]| {
        let mut covered = 0;
        let shown =
            row.iter().filter(|cell| (covered == 0, covered = covered.max(cell.symbol().width()).saturating_sub(1)).0);
        shown.map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n"
    };
    buffer.content.chunks(width.max(1).into()).map(line).collect()
}

fn stuck_loop() -> Sim {
    let model = |request: &crate::support::request::Request| match request.agent.as_str() {
        "writer" => {
            (2000, Ok(says(&format!("# 绿茶 {}\n\nIt is **good** 👩‍👩‍👧, and\x1b[2J cheap.\n\n- one\n- two", request.nth))))
        }
        _ => (1000, Ok(reviews(request, 99))),
    };
    Sim::new(&swarm(&["writer", "reviewer"], REVIEW_LOOP), model).with("break review if visits.review == 5").go()
}

#[test]
fn every_view_at_a_small_and_a_large_size() {
    let mut app = replay(&stuck_loop(), Looks::default());
    for (name, keys) in [
        ("overview", "1"),
        ("tasks", "2"),
        ("graph", "3"),
        ("timeline", "4"),
        ("board", "5"),
        ("bus", "6"),
        ("spend", "7"),
        ("log", "8"),
        ("transcript", "1ko"),
        ("why", "1w"),
        ("help", "w?"),
    ] {
        let mut frames = String::new();
        for key in keys.chars() {
            frame(&mut app, 80, 24);
            press(&mut app, KeyCode::Char(key));
        }
        frames.extend([frame(&mut app, 80, 24), frame(&mut app, 140, 40)]);
        insta::assert_snapshot!(name, frames);
    }
}

#[test]
fn no_keys_and_no_size_can_break_the_screen() {
    let (text, _) = crate::support::random::generate(3);
    let mut busy = Sim::new(&text, |request| (700, Ok(crate::support::random::model(request)))).begin();
    busy.wait(2500);
    let mut rng = fastrand::Rng::with_seed(5);
    let named = [
        KeyCode::Enter,
        KeyCode::Esc,
        KeyCode::Esc,
        KeyCode::Esc,
        KeyCode::Tab,
        KeyCode::Left,
        KeyCode::Right,
        KeyCode::Home,
        KeyCode::End,
        KeyCode::PageUp,
    ];
    // Enter never follows a dialog that would start a run.
    let plain = "12345678jkhlgGSCbotRF+-[]/:?nNy";
    for sim in [stuck_loop(), busy] {
        let mut app = replay(&sim, Looks::default());
        for _ in 0..crate::support::seeded(600).cases {
            let key = if rng.usize(..3) == 0 {
                *rng.choice(&named).unwrap()
            } else {
                KeyCode::Char(rng.choice(plain.chars().collect::<Vec<_>>()).unwrap())
            };
            let (width, height) =
                if rng.bool() { (rng.u16(..60), rng.u16(..20)) } else { (rng.u16(40..160), rng.u16(12..45)) };
            let shown = frame(&mut app, width, height);
            press(
                &mut app,
                if key == KeyCode::Enter && (shown.contains("Fork") || height < 12 || width < 40) {
                    KeyCode::Esc
                } else {
                    key
                },
            );
            assert!(
                shown.lines().all(|line| line.width() <= width.into() && !line.contains(['\x1b', '\u{200d}'])),
                "{shown}"
            );
        }
    }
}

#[test]
fn a_plain_terminal_gets_ascii_and_no_colour() {
    let mut app = replay(
        &Sim::run(&swarm(&["writer", "reviewer"], REVIEW_LOOP), |request| reviews(request, 99)),
        Looks { no_colour: true, ascii: true, ..Looks::default() },
    );
    for view in '1'..='8' {
        press(&mut app, KeyCode::Char(view));
        let mut buffer = Buffer::empty(Rect::new(0, 0, 120, 30));
        app.draw(&mut buffer);
        assert!(
            buffer.content.iter().all(|cell| cell.symbol().is_ascii() && (cell.fg, cell.bg) == Default::default()),
            "view {view}"
        );
    }
}

/// The real binary in a pseudo-terminal.
struct Terminal {
    screen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
    keys: Box<dyn Write + Send>,
    child: Box<dyn portable_pty::Child + Send + Sync>,
}

impl Terminal {
    fn open(lab: &Lab, line: &str) -> Self {
        let pair = portable_pty::native_pty_system()
            .openpty(portable_pty::PtySize { rows: 40, cols: 140, ..Default::default() })
            .unwrap();
        let mut command = portable_pty::CommandBuilder::new(BINARY);
        command.args(shlex::split(line).unwrap());
        command.cwd(lab.path(""));
        command.env_clear();
        lab.env.iter().for_each(|(name, value)| command.env(name, value));
        let (child, mut output) = (pair.slave.spawn_command(command).unwrap(), pair.master.try_clone_reader().unwrap());
        let screen =
            Arc::new(Mutex::new((vt100::Parser::new(40.try_into().unwrap(), 140.try_into().unwrap(), 0), Vec::new())));
        let shared = screen.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                let mut screen = shared.lock().unwrap();
                screen.0.process(&bytes[..length]);
                screen.1.extend(&bytes[..length]);
            }
        });
        Self { screen, keys: pair.master.take_writer().unwrap(), child }
    }

    fn shows(&mut self, words: &str) -> &mut Self {
        let text = || self.screen.lock().unwrap().0.screen().contents();
        until(|| format!("`{words}` on\n{}", text()), || text().contains(words));
        self
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn was_sent(&self, bytes: &str) {
        until(|| format!("{bytes:?}"), || String::from_utf8_lossy(&self.screen.lock().unwrap().1).contains(bytes));
    }

    fn exits(&mut self, code: u32) {
        assert_eq!(self.child.wait().unwrap().exit_code(), code);
        until(|| "the terminal to be restored".into(), || !self.screen.lock().unwrap().0.screen().alternate_screen());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

#[test]
fn edit_reroute_step_and_save_from_the_keyboard() {
    let mut lab = Lab::new();
    lab.env.push(("EDITOR", "sh -c 'echo outside >> \"$0\"'".into()));
    lab.write("swarm.yaml", swarm(&["writer", "reviewer"], REVIEW_LOOP));
    let mut terminal = Terminal::open(&lab, "run swarm.yaml -x pause");
    terminal
        .shows("about to send")
        .types("e")
        .shows("Prompt of draft")
        .types("\x1b[200~ 请写\n{{ nope }}\x1b[201~\x13")
        .shows("no input or step called `nope`");
    terminal
        .types("\x15\x0f")
        .shows("outside")
        .types("\x13")
        .shows("changed the prompt")
        .types("s")
        .shows("paused before review");
    terminal
        .types("rdraft\r")
        .shows("paused before draft#2")
        .types(":save\r")
        .shows("+  - { id: draft")
        .types("y")
        .shows("saved");
    terminal.types(" ").shows("finished").types("y").was_sent("\x1b]52;c;");
    terminal.types("q").exits(0);
    assert_eq!(lab.server.agents()[..3], ["writer", "writer", "reviewer"]);
    let prompt = lab.server.requests()[0].prompt().to_owned();
    assert!(prompt.ends_with("请写\noutside\n") && lab.read("swarm.yaml").contains("outside"), "{prompt:?}");
}

#[test]
fn a_question_rings_and_quitting_asks_while_a_call_is_in_flight() {
    let lab = Lab::new();
    lab.server.responds(|_| Response::Hang(chunk("so far", None)));
    lab.write(
        "swarm.yaml",
        swarm(
            &["solo"],
            "steps: [{ id: pick, ask: Which?, choices: [tea, coffee] }, { id: a, agent: solo, prompt: '{{ pick }}' }]",
        ),
    );
    let mut terminal = Terminal::open(&lab, "run swarm.yaml");
    terminal.shows("Which?").was_sent("\x07");
    terminal
        .types("a")
        .shows("2 coffee")
        .types("2")
        .shows("so far")
        .types("q")
        .shows("will be cut")
        .types("y")
        .exits(3);
    assert_eq!((lab.server.requests()[0].prompt(), &lab.show("last")["status"]), ("coffee", &"stopped".into()));
}

#[test]
fn each_bundled_recording_is_mended_from_the_keyboard() {
    for (name, fix) in
        [("endless-review", "reroute end"), ("hung-delegate", "skip trip/hotels"), ("tool-loop", "limit turns")]
    {
        let lab = Lab::new();
        let mut terminal = Terminal::open(&lab, &format!("replay {name}"));
        terminal
            .shows("replay")
            .types("\x1b[F")
            .shows("end ·")
            .types("w")
            .shows(fix)
            .types("\r")
            .shows("Fork from here?")
            .types("\r")
            .shows("✓ finished");
        terminal.types("d").shows("They part at").types("q").exits(0);
    }
}

#[test]
fn the_launcher_asks_for_inputs_and_offers_the_script_when_there_is_no_key() {
    let mut lab = Lab::new();
    lab.env.retain(|(name, _)| !name.ends_with("KEY"));
    lab.cli("new mine --from vote", 0);
    let mut terminal = Terminal::open(&lab, "");
    terminal
        .shows("mine.yaml")
        .types("\r")
        .shows("short answer")
        .types("why?\r")
        .shows("ANTHROPIC_API_KEY")
        .types("\r")
        .shows("✓ finished");
    terminal.types("/midnight twice\r").shows("match 1 of 1").shows("hour hand moves").types("q").exits(0);
}

#[test]
fn closing_an_attached_screen_leaves_the_run_going() {
    let lab = Lab::new();
    let run = lab.start(&swarm(&["writer", "reviewer"], REVIEW_LOOP), "--wait -x 'break review'");
    lab.until_status("paused");
    Terminal::open(&lab, "attach last").shows("writer-1").types(":delete 1\r").shows("deleted").types("q").exits(0);
    lab.cli("ctl last continue", 0);
    run.exits(0);
}

#[test]
fn a_bad_theme_names_its_line() {
    let lab = Lab::new();
    lab.configure("config.toml", "theme = 'mine'");
    lab.configure("themes/mine.toml", "\u{feff}inherits = 'dark'\r\n[roles]\r\ngood = 'gren'\r\n");
    let mut terminal = Terminal::open(&lab, "demo");
    terminal.shows("mine.toml:3").shows("`green`").exits(2);
    assert!(Theme::names().iter().all(|name| Theme::load(name, Looks::default()).is_ok()));
}

#[test]
fn an_edit_in_the_past_or_after_the_end_offers_a_fork() {
    let lab = Lab::new();
    lab.write("swarm.yaml", swarm(&["writer", "reviewer"], REVIEW_LOOP));
    let mut terminal = Terminal::open(&lab, "run swarm.yaml -x 'break review if visits.review == 1'");
    terminal.shows("paused before review").types("SS").shows("[past]");
    terminal.types(":system writer I am poet\r").shows("2 Apply it now").types("2").shows("changed the system prompt");
    terminal.types(" ").shows("finished").types(":prompt review Judge\r").shows("Fork from here?").types("\r");
    terminal.shows("paused before review#2").types("p").shows("[past]").types("q").exits(3);
    assert_eq!(lab.server.agents(), ["writer", "reviewer", "poet", "reviewer"]);
}

#[test]
fn why_says_who_waited_for_whom_when_a_run_was_stopped() {
    let said = Lab::new().cli("why hung-delegate", 0).out;
    assert!(said.contains("for trip/hotels") && said.contains("the run to be resumed"), "{said}");
}

#[test]
fn a_search_covers_what_has_not_been_read_yet() {
    let (sender, notices) = std::sync::mpsc::channel();
    let start = Start::Replay(Recording::bundled("run", stuck_loop().recording().into_bytes().leak()));
    let mut app = App::new(start, setup(), Theme::load("dark", Looks::default()).unwrap(), sender).unwrap();
    "/绿茶 5".chars().map(KeyCode::Char).chain([KeyCode::Enter]).for_each(|key| press(&mut app, key));
    app.notice(notices.recv().unwrap());
    assert!(frame(&mut app, 80, 24).contains("match 1 of"));
}

#[test]
fn the_footer_says_what_space_does() {
    let lab = Lab::new();
    lab.write("swarm.yaml", swarm(&["writer"], "steps: [{ id: halt, fail: broken }]"));
    let mut terminal = Terminal::open(&lab, "run swarm.yaml");
    let shown = terminal.shows("a attend").shows("q quit").screen.lock().unwrap().0.screen().contents();
    assert!(!shown.contains("space"), "{shown}");
}

#[test]
fn a_tap_that_saw_no_call_says_so() {
    Terminal::open(&Lab::new(), "tap -- true").shows("made no model call");
}

#[test]
fn the_blackboard_lays_out_only_the_start_of_a_huge_value() {
    let steps = "steps: [{ id: up, value: range(90000) | list, save: big }, { id: down, value: big | reverse | list, save: big }]";
    let sim = Sim::run(&swarm(&["writer"], steps), |_| says(""));
    let mut app = replay(&sim, Looks::default());
    press(&mut app, KeyCode::Char('5'));
    let used = allocation_counter::measure(|| assert!(frame(&mut app, 140, 40).contains("too long to compare")));
    assert!(used.bytes_max < 1 << 20, "{used:?}");
}
