//! The screen. It reads a run's recording and sends commands, so a live run, an attached one and a replay are one thing.

pub mod actions;
mod app;
mod chrome;
mod coach;
mod launcher;
mod overlays;
mod paint;
mod perform;
mod steering;
mod terminal;
mod theme;
mod views;
mod watched;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

pub use app::App;
pub use theme::{Looks, Theme};

use crate::engine::Setup;
use crate::insight::transcript::Hit;
use crate::recording::Recording;
use crate::runtime::{Finish, Session, Verdict};

/// What a run changes is drawn at most this often. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(50);

pub enum Start {
    /// With notices to show.
    Live(Box<Session>, Vec<String>),
    Replay(Recording),
    Attach(Recording),
    Launcher,
}

/// Whatever wakes the screen.
pub enum Notice {
    /// The terminal is not read again until the sender is dropped, in case the key hands it to another program.
    Input(crossterm::event::Event, Option<Sender<()>>),
    /// A recording has grown, or its process has gone.
    Changed,
    Answered(Verdict),
    Found(Vec<Hit>),
    Signal(i32),
}

/// What is left when the screen has closed.
pub struct Closed {
    /// The sessions that this process ran, with their recordings.
    pub runs: Vec<(Finish, PathBuf)>,
    pub signal: Option<i32>,
    pub fault: Option<String>,
}

pub struct Screen {
    app: App,
    notices: Receiver<Notice>,
}

impl Screen {
    pub fn new(start: Start, setup: Setup) -> Result<Self, String> {
        let looks = Looks::of(&setup.env);
        let theme = Theme::load(&looks.theme_name(setup.config.theme.as_deref()), looks)?;
        let (sender, notices) = channel();
        Ok(Self { app: App::new(start, setup, theme, sender)?, notices })
    }

    pub fn on_signal(&self) -> impl Fn(i32) + Send + use<> {
        let sender = self.app.sender.clone();
        move |signal| drop(sender.send(Notice::Signal(signal)))
    }

    /// However the screen ends, the terminal is restored and this process's runs are stopped in good order.
    pub fn run(mut self) -> Closed {
        let shown = catch_unwind(AssertUnwindSafe(|| self.show()));
        let fault = terminal::panic_message()
            .or_else(|| shown.ok()?.err().map(|error| format!("the terminal failed: {error}")));
        let signal = self.app.signal;
        Closed { runs: self.app.close(), signal, fault }
    }

    fn show(&mut self) -> std::io::Result<()> {
        let mut terminal = terminal::Terminal::open(self.app.mouse, self.app.sender.clone())?;
        let (mut drawn, mut due) = (Instant::now(), Some(Instant::now()));
        while !self.app.quits && !terminal::has_panicked() {
            let waited = match due {
                _ if self.app.has_backlog() => self.notices.recv_timeout(Duration::ZERO),
                Some(due) => self.notices.recv_timeout(due.saturating_duration_since(Instant::now())),
                None => self.notices.recv().map_err(|_| RecvTimeoutError::Disconnected),
            };
            for notice in waited.into_iter().chain(self.notices.try_iter().take(256)) {
                let wanted = if matches!(notice, Notice::Changed) { drawn + FRAME } else { Instant::now() };
                due = Some(due.map_or(wanted, |due| due.min(wanted)));
                let _reading_waits = self.app.notice(notice);
                for errand in std::mem::take(&mut self.app.errands) {
                    terminal.run(errand, &mut self.app)?;
                }
            }
            let is_due = due.is_some_and(|due| due <= Instant::now());
            if is_due || self.app.has_backlog() {
                self.app.catch_up();
                due = due.or(Some(drawn + FRAME));
            }
            if is_due && !self.app.quits {
                terminal.draw(&mut self.app)?;
                drawn = Instant::now();
                due = self.app.next_frame().map(|wait| drawn + wait.max(FRAME));
            }
        }
        Ok(())
    }
}
