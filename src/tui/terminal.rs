//! The real terminal: taking it, reading it, lending it to another program, and always giving it back.

use std::io::{BufWriter, Stdout, Write, stdout};
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};

use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyModifiers};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{clipboard::CopyToClipboard, cursor, execute, queue, style::Print};
use ratatui::backend::CrosstermBackend;

use super::watched::Watched;
use super::{App, Notice};
use crate::engine::Engine;

/// Presses, drags and the wheel, in SGR form. crossterm's own command also reports every move, which would wake the screen.
const MOUSE_ON: &str = "\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l";

static PANIC: OnceLock<String> = OnceLock::new();

pub fn has_panicked() -> bool {
    PANIC.get().is_some()
}

pub fn panic_message() -> Option<String> {
    PANIC.get().cloned()
}

/// What only the real terminal can do for the screen.
pub enum Errand {
    Copy(String),
    Mouse(bool),
    Suspend,
    Repaint,
    /// Has the open editor's text edited in `$VISUAL` or `$EDITOR`.
    EditOutside(String),
}

pub struct Terminal {
    inner: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
}

fn enter(mouse: bool) -> std::io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste, Print(if mouse { MOUSE_ON } else { "" }))
}

fn leave() {
    // Each part is tried whatever became of the other, since the terminal may be gone.
    let _ = execute!(
        stdout(),
        EndSynchronizedUpdate,
        Print(MOUSE_OFF),
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show
    );
    let _ = terminal::disable_raw_mode();
}

fn read_input(notices: &Sender<Notice>) {
    while let Ok(event) = event::read() {
        let may_hand_over = matches!(&event, Event::Key(key) if key.modifiers.contains(KeyModifiers::CONTROL));
        let (hold, released) = channel();
        if notices.send(Notice::Input(event, may_hand_over.then_some(hold))).is_err() {
            return;
        }
        let _ = may_hand_over.then(|| released.recv());
    }
    let _ = notices.send(Notice::Signal(signal_hook::consts::SIGHUP));
}

fn edit_outside(text: &str, editor: &str) -> Result<String, String> {
    let words = shlex::split(editor)
        .filter(|words| !words.is_empty())
        .ok_or_else(|| format!("cannot read `{editor}` as a command"))?;
    let mut file =
        tempfile::Builder::new().prefix("swarm-tui-").suffix(".md").tempfile().map_err(|error| error.to_string())?;
    file.write_all(text.as_bytes()).map_err(|error| error.to_string())?;
    match std::process::Command::new(&words[0]).args(&words[1..]).arg(file.path()).status() {
        Ok(status) if status.success() => {
            // Editors end a file with a line end that the text did not have.
            crate::files::read_text(file.path())
                .map(|edited| if text.ends_with('\n') { edited } else { edited.trim_end_matches('\n').to_owned() })
        }
        Ok(status) => Err(format!("`{editor}` ended with {status}, so the text is unchanged")),
        Err(error) => Err(format!("cannot start `{editor}`: {error}; set VISUAL or EDITOR")),
    }
}

impl Terminal {
    pub fn open(mouse: bool, notices: Sender<Notice>) -> std::io::Result<Self> {
        // A message printed now would vanish with the alternate screen, so it is kept until the terminal is restored.
        let waker = notices.clone();
        std::panic::set_hook(Box::new(move |panic| {
            PANIC.get_or_init(|| format!("swarm-tui {panic}"));
            let _ = waker.send(Notice::Changed);
        }));
        let opened =
            Self { inner: ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, stdout())))? };
        enter(mouse)?;
        std::thread::spawn(move || read_input(&notices));
        Ok(opened)
    }

    pub fn draw(&mut self, app: &mut App) -> std::io::Result<()> {
        queue!(self.inner.backend_mut(), BeginSynchronizedUpdate, Print(if app.take_bell() { "\x07" } else { "" }))?;
        self.inner.draw(|frame| {
            app.draw(frame.buffer_mut()).into_iter().for_each(|cursor| frame.set_cursor_position(cursor))
        })?;
        execute!(self.inner.backend_mut(), EndSynchronizedUpdate)
    }

    fn repaint(&mut self) -> std::io::Result<()> {
        let size = self.inner.size()?;
        self.inner.resize(size.into())
    }

    fn lend<T>(&mut self, mouse: bool, borrower: impl FnOnce() -> T) -> std::io::Result<T> {
        leave();
        let result = borrower();
        enter(mouse).and_then(|()| self.repaint()).map(|()| result)
    }

    pub fn run(&mut self, errand: Errand, app: &mut App) -> std::io::Result<()> {
        match errand {
            Errand::Copy(text) => execute!(stdout(), CopyToClipboard::to_clipboard_from(text)),
            Errand::Mouse(on) => execute!(stdout(), Print(if on { MOUSE_ON } else { MOUSE_OFF })),
            Errand::Repaint => self.repaint(),
            Errand::Suspend => {
                let paused: Vec<_> = app.runs.iter().filter_map(Watched::suspend).collect();
                let lent =
                    self.lend(app.mouse, || rustix::process::kill_current_process_group(rustix::process::Signal::TSTP));
                paused.iter().for_each(|handle| handle.with_engine(Engine::wake));
                lent.map(drop)
            }
            Errand::EditOutside(text) => {
                let editor = ["VISUAL", "EDITOR"]
                    .iter()
                    .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
                let edited = self.lend(app.mouse, || edit_outside(&text, editor.as_deref().unwrap_or("vi")))?;
                app.edited_outside(edited);
                Ok(())
            }
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // ratatui would otherwise try this as it is dropped, and print if the terminal has gone.
        let _ = self.inner.show_cursor();
        leave();
    }
}
