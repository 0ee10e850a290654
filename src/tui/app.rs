//! What the screen knows, how input reaches the part that it is meant for, and the order in which a frame is drawn.

use std::cell::{Cell, RefCell};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::actions::{self, Action, Situation};
use super::launcher::Launcher;
use super::overlays::{Editor, Overlay, Pager, Reaction};
use super::paint::{self, Cached};
use super::terminal::Errand;
use super::views::{Scene, Target, Views};
use super::watched::Watched;
use super::{Notice, Start, Theme, chrome};
use crate::engine::{Preview, Setup};
use crate::insight::transcript::Hit;
use crate::insight::{self, Finding};
use crate::run::{NoteKind, Standing, TaskId, TaskKind, Wait};
use crate::runtime::{Cause, Finish, Verdict};

const TOAST: Duration = Duration::from_secs(6);
/// How often clocks and spinners move while something is in flight.
const TICK: Duration = Duration::from_millis(250);
const SMALLEST: (u16, u16) = (40, 12);

#[derive(Default)]
pub(super) struct Search {
    pub pattern: Option<regex::Regex>,
    pub hits: Vec<Hit>,
    pub index: usize,
}

pub struct App {
    pub(super) setup: Setup,
    pub(super) theme: Theme,
    pub(super) sender: Sender<Notice>,
    pub(super) runs: Vec<Watched>,
    pub(super) current: usize,
    pub(super) launcher: Option<Launcher>,
    pub(super) views: Views,
    pub(super) overlays: Vec<Overlay>,
    /// An editor whose text has been sent, kept to come back if that is refused.
    pub(super) submitted: Option<Editor>,
    pub(super) unanswered: usize,
    pub(super) history: Vec<String>,
    pub(super) search: Search,
    pub(super) toast: Option<(Verdict, Instant)>,
    pub(super) errands: Vec<Errand>,
    pub(super) mouse: bool,
    pub(super) quits: bool,
    pub(super) signal: Option<i32>,
    /// This process's sessions that have ended and been taken off the screen.
    pub(super) closed: Vec<(Finish, std::path::PathBuf)>,
    causes: Cached<Vec<TaskId>>,
    findings: Cached<Vec<Finding>>,
    preview: Cached<Option<Result<Preview, String>>>,
    targets: RefCell<Vec<(Rect, Target)>>,
    stale: Cell<bool>,
    /// The latest task that has rung the bell, and how many notes have been seen.
    rung_for: Option<TaskId>,
    notes_seen: usize,
    bell: bool,
    pub(super) width: u16,
}

impl App {
    pub fn new(start: Start, setup: Setup, theme: Theme, sender: Sender<Notice>) -> Result<Self, String> {
        let mut app = Self {
            mouse: setup.config.mouse,
            setup,
            theme,
            sender,
            runs: Vec::new(),
            current: 0,
            launcher: None,
            views: Views::default(),
            overlays: Vec::new(),
            submitted: None,
            unanswered: 0,
            history: Vec::new(),
            search: Search::default(),
            toast: None,
            errands: Vec::new(),
            quits: false,
            signal: None,
            closed: Vec::new(),
            causes: Cached::default(),
            findings: Cached::default(),
            preview: Cached::default(),
            targets: RefCell::default(),
            stale: Cell::new(false),
            rung_for: None,
            notes_seen: 0,
            bell: false,
            width: 80,
        };
        match start {
            Start::Live(session, notices) => {
                app.watch(Watched::live(*session, &app.sender)?);
                Some(notices.join("\n"))
                    .filter(|said| !said.is_empty())
                    .into_iter()
                    .for_each(|said| app.tell(Ok(said)));
            }
            Start::Replay(recording) => app.watch(Watched::replay(recording, true)?),
            Start::Attach(recording) => app.watch(Watched::attached(recording, &app.sender)?),
            Start::Launcher => app.launcher = Some(Launcher::new()),
        }
        Ok(app)
    }

    pub(super) fn watch(&mut self, run: Watched) {
        self.runs.push(run);
        self.switch_to(self.runs.len() - 1);
    }

    pub(super) fn switch_to(&mut self, index: usize) {
        (self.current, self.views, self.search, self.rung_for) =
            (index, Views::showing(self.views.view), Search::default(), None);
        self.notes_seen = self.runs[index].timeline.head.notes.len();
        self.overlays.clear();
    }

    pub(super) fn run(&self) -> Option<&Watched> {
        self.runs.get(self.current)
    }

    /// Stops this process's sessions.
    pub fn close(mut self) -> Vec<(Finish, std::path::PathBuf)> {
        let cause = self.signal.map_or(Cause::Stopped, Cause::Signal);
        self.closed.extend(self.runs.drain(..).filter_map(|run| run.close(cause.clone())));
        self.closed
    }

    /// Shows a verdict: a short one for a moment, and a long one until it is closed.
    pub(super) fn tell(&mut self, verdict: Verdict) {
        let (Ok(said) | Err(said)) = &verdict;
        if said.trim().lines().nth(3).is_some() || said.len() > 600 {
            self.overlays.push(Overlay::Pager(Box::new(Pager::of_text(
                if verdict.is_ok() { "Result" } else { "Refused" },
                said,
            ))));
        } else {
            self.toast = Some((verdict, Instant::now()));
        }
    }

    /// Gives back whatever keeps the terminal from being read meanwhile.
    pub fn notice(&mut self, notice: Notice) -> Option<Sender<()>> {
        match notice {
            Notice::Input(event, hold) => {
                match event {
                    Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
                    Event::Paste(text) => self
                        .overlays
                        .last_mut()
                        .into_iter()
                        .for_each(|top| top.paste(&text.replace("\r\n", "\n").replace('\r', "\n"))),
                    Event::Mouse(mouse) => self.pointer(mouse),
                    _ => {}
                }
                self.suggest();
                return hold;
            }
            Notice::Changed => {}
            Notice::Answered(verdict) => self.answered(verdict),
            Notice::Found(hits) => {
                (self.search.hits, self.search.index) = (hits, 0);
                self.show_match(0);
            }
            Notice::Signal(signal) => (self.signal, self.quits) = (self.signal.or(Some(signal)), true),
        }
        None
    }

    fn answered(&mut self, verdict: Verdict) {
        self.unanswered = self.unanswered.saturating_sub(1);
        match (verdict, self.submitted.take()) {
            (Err(why), Some(editor)) => self.overlays.push(Overlay::Editor(Box::new(editor.refused(why)))),
            (verdict, editor) => {
                self.submitted = editor.filter(|_| self.unanswered > 0);
                // The first refusal of a series is the one that matters.
                if !matches!((&verdict, &self.toast), (Ok(_), Some((Err(_), _)))) {
                    self.tell(verdict);
                }
            }
        }
    }

    fn key(&mut self, key: KeyEvent) {
        let name = actions::key_name(key);
        self.toast = None;
        let reaction = match self.overlays.last_mut() {
            _ if name == "ctrl-l" => Reaction::Pass,
            Some(top) => top.key(key, &name),
            None => Reaction::Pass,
        };
        match reaction {
            Reaction::Stay => {}
            Reaction::Close => drop(self.overlays.pop()),
            Reaction::Choose(choice) => self.choose(choice),
            Reaction::EditOutside(text) => self.errands.push(Errand::EditOutside(text)),
            Reaction::Pass
                if actions::action_of(&name).is_none() && name.starts_with(char::is_alphabetic) && !name.is_ascii() =>
            {
                self.tell(Err("keys are Latin letters here; switch the input method, or press ? for help".to_owned()))
            }
            Reaction::Pass => actions::action_of(&name).into_iter().for_each(|action| self.perform(action)),
        }
    }

    pub fn edited_outside(&mut self, edited: Result<String, String>) {
        if let Some(Overlay::Editor(editor)) = self.overlays.last_mut() {
            editor.take(edited);
        }
    }

    fn pointer(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        let under = self.targets.borrow().iter().rev().find(|(area, _)| area.contains(at)).copied();
        let wheel = match mouse.kind {
            MouseEventKind::ScrollUp => -3,
            MouseEventKind::ScrollDown => 3,
            MouseEventKind::Down(MouseButton::Left) | MouseEventKind::Drag(MouseButton::Left) => 0,
            _ => return,
        };
        let is_click = matches!(mouse.kind, MouseEventKind::Down(_));
        match (self.overlays.last_mut(), under, &mut self.launcher) {
            (Some(top), ..) if wheel != 0 => top.scroll(wheel),
            (Some(Overlay::Editor(_) | Overlay::Picker(_)), ..) => {}
            (None, under, Some(launcher)) if self.runs.is_empty() => {
                launcher.point(wheel, under.map(|(_, target)| target))
            }
            (_, Some((area, Target::TimeBar)), _) if wheel == 0 => {
                let share = f64::from(at.x - area.x) / f64::from(area.width.saturating_sub(1).max(1));
                self.runs
                    .get_mut(self.current)
                    .into_iter()
                    .for_each(|run| run.go_to_time((share * run.timeline.head.now.ms as f64) as u64));
            }
            (_, Some((_, Target::Action(action))), _) if is_click => self.perform(action),
            (None, Some((_, Target::Row(view, index))), _) => self.views.point(view, index, wheel),
            _ => {}
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.run().is_some_and(|run| run.loading)
    }

    /// Reads what the run has written since the last look.
    pub fn catch_up(&mut self) {
        let Some(run) = self.runs.get_mut(self.current) else { return };
        let read = run.catch_up();
        let (head, is_news) = (&run.timeline.head, run.is_live() && !run.loading);
        let fresh = head.notes.iter().rev().take(head.notes.len().saturating_sub(self.notes_seen));
        let warning = fresh
            .filter(|note| note.kind == NoteKind::Warning && is_news)
            .map(|note| crate::text::clip(&note.text, 300))
            .next();
        self.notes_seen = head.notes.len();
        if is_news && head.count(Standing::Held) > 0 {
            let asks =
                |task: &&TaskId| matches!(head.tasks[**task].wait(), Some(Wait::Question { .. } | Wait::Approval(_)));
            let latest = head.open.iter().rev().find(asks).copied();
            self.bell |= latest.is_some() && latest != self.rung_for;
            self.rung_for = latest;
        }
        self.quits |= run.has_stopped();
        read.err().or(warning).into_iter().for_each(|said| self.tell(Err(said)));
    }

    pub fn take_bell(&mut self) -> bool {
        std::mem::take(&mut self.bell)
    }

    /// When the screen should be drawn again although nothing wakes it. An idle one never is.
    pub fn next_frame(&self) -> Option<Duration> {
        let moving = self.run().and_then(|run| match run.is_playing() || run.loading {
            true => Some(Duration::ZERO),
            false => (run.is_live() && !run.is_in_the_past() && run.state().is_active()).then_some(TICK),
        });
        let fading = self.toast.as_ref().map(|(_, since)| TOAST.saturating_sub(since.elapsed()));
        [moving, fading, self.stale.get().then_some(TICK)].into_iter().flatten().min()
    }

    pub(super) fn situation(&self, run: &Watched) -> Situation {
        let state = run.state();
        let paused = state.control.pause.is_some() || state.count(Standing::Paused) > 0;
        let is_interrupted = |task: &TaskId| state.tasks[*task].wait() == Some(&Wait::Interrupted);
        Situation {
            steering: run.is_live() && !run.is_in_the_past(),
            tapped: state.is_tapped(),
            paused,
            interrupted: !state.is_active() && state.count(Standing::Held) > 0 && state.open.iter().any(is_interrupted),
            stuck: !paused && !state.is_active() && state.count(Standing::Failed) > 0,
            playing: run.is_playing(),
            in_the_past: run.is_in_the_past(),
            needs_a_person: state.count(Standing::Held) + state.count(Standing::Failed) > 0,
            has_relative: self.runs.len() > 1 || state.header.parent.is_some(),
            has_matches: !self.search.hits.is_empty(),
            reading: matches!(self.overlays.last(), Some(Overlay::Pager(_))),
            view: self.views.view,
        }
    }

    /// Draws a frame, and gives the place of the text cursor if one shows.
    pub fn draw(&mut self, buffer: &mut Buffer) -> Option<Position> {
        let area = buffer.area;
        buffer.set_style(area, self.theme.base);
        self.width = area.width;
        self.targets.borrow_mut().clear();
        self.stale.set(false);
        self.toast.take_if(|(_, since)| since.elapsed() >= TOAST);
        let mut cursor = None;
        if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
            let notice = format!("The window is too small: it needs {}×{}. Keys still work.", SMALLEST.0, SMALLEST.1);
            paint::rows(buffer, area, paint::wrap_text(&notice, area.width.into(), self.theme.warn));
        } else {
            let body = self.draw_base(buffer);
            for overlay in &mut self.overlays {
                cursor = overlay.draw(
                    buffer,
                    body,
                    &self.theme,
                    self.runs.get(self.current).map(Watched::state_now).as_ref(),
                    self.search.pattern.as_ref(),
                );
            }
            self.toast.iter().for_each(|(verdict, _)| chrome::toast(buffer, body, &self.theme, verdict));
        }
        paint::finish(buffer, &self.theme);
        cursor
    }

    /// Draws what lies under the overlays, and gives the room that they may take.
    fn draw_base(&mut self, buffer: &mut Buffer) -> Rect {
        let Some(run) = self.runs.get(self.current) else {
            return self
                .launcher
                .as_mut()
                .map_or(buffer.area, |launcher| launcher.draw(buffer, &self.theme, &self.targets));
        };
        let (situation, state, live) = (self.situation(run), run.state_now(), run.was_live());
        let key = (run.era, u64::from(state.now.event));
        let causes = self.causes.get(key, &self.stale, || insight::causes(&state));
        let cause = causes.iter().copied().find(|task| state.open.contains(task));
        // Silence is found by the clock, not by an event.
        let findings = self
            .findings
            .get((run.era, key.1 + ((state.now.ms / 1000) << 32)), &self.stale, || insight::findings(&state, live));
        let held = cause.filter(|task| state.tasks[*task].wait().is_some_and(Wait::needs_a_person));
        let about_to_send = held.filter(|task| state.tasks[*task].kind == TaskKind::Agent);
        let preview_key = (run.era << 32 | about_to_send.map_or(0, |task| u64::from(task.number())), key.1);
        let preview =
            self.preview.get(preview_key, &self.stale, || about_to_send.map(|task| self.setup.preview(&state, task)));
        let scene = Scene {
            state: &state,
            run,
            theme: &self.theme,
            held,
            preview: preview.as_ref(),
            key,
            stale: &self.stale,
            targets: &self.targets,
        };
        let (whole, body) =
            chrome::draw(buffer, &scene, &situation, cause, findings, self.overlays.last().and_then(Overlay::hints));
        if !situation.reading {
            self.views.draw(buffer, body, &scene);
        }
        whole
    }
}

impl Action {
    /// It makes sense with no run on the screen.
    pub(super) fn needs_no_run(self) -> bool {
        matches!(self, Self::Help | Self::Theme | Self::Mouse | Self::Repaint | Self::Suspend | Self::Quit)
    }
}
