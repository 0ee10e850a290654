//! One run on the screen: its recording, the way to steer it, and the moment of it that is being looked at.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Notice;
use crate::engine::{Engine, Setup};
use crate::recording::{Playhead, Recording, Timeline};
use crate::run::{Breakpoint, Command, State, TaskId, Trigger, Writer};
use crate::runtime::{self, Cause, Finish, Handle, Session, Verdict, Watcher, socket};

/// How long reading may keep a key waiting.
const READING_SLICE: Duration = Duration::from_millis(4);
/// How many candidates a run to a conditional breakpoint tests, since each needs a seek.
const MOST_TESTS: usize = 2000;

enum Link {
    Own(Handle, JoinHandle<Finish>),
    /// Commands go in order through one thread.
    Attached(Sender<Command>),
    Replay,
}

#[derive(Default)]
struct News {
    unread: AtomicBool,
    gone: AtomicBool,
}

/// Tells the screen of each write, once until it has looked, and of the session's end by being dropped.
struct Herald(Arc<News>, Sender<Notice>);

impl Herald {
    fn announce(&self) -> bool {
        self.0.unread.swap(true, Ordering::SeqCst) || self.1.send(Notice::Changed).is_ok()
    }

    fn into_watcher(self) -> Watcher {
        Box::new(move || self.announce())
    }
}

impl Drop for Herald {
    fn drop(&mut self) {
        self.0.gone.store(true, Ordering::SeqCst);
        self.0.unread.store(true, Ordering::SeqCst);
        let _ = self.1.send(Notice::Changed);
    }
}

/// A number that no other stretch of looking has had, so that what was worked out for one is never used for another.
fn new_era() -> u64 {
    static ERAS: AtomicU64 = AtomicU64::new(0);
    ERAS.fetch_add(1, Ordering::Relaxed)
}

pub struct Watched {
    pub timeline: Timeline,
    link: Link,
    news: Arc<News>,
    pub loading: bool,
    damaged: bool,
    past: Option<Playhead>,
    /// When playing last moved on.
    playing: Option<Instant>,
    pub speed: f64,
    /// Changes whenever the state on the screen may have lost tasks.
    pub era: u64,
    /// Keeps the breakpoints of a run that is not live.
    scratch: Option<Engine>,
}

impl Watched {
    fn new(recording: Recording, link: Link, news: Arc<News>) -> Result<Self, String> {
        let timeline = Timeline::open(recording)?;
        Ok(Self {
            timeline,
            link,
            news,
            loading: true,
            damaged: false,
            past: None,
            playing: None,
            speed: 1.0,
            era: new_era(),
            scratch: None,
        })
    }

    /// Starts a session on a background thread.
    pub fn live(mut session: Session, notices: &Sender<Notice>) -> Result<Self, String> {
        let recording = Recording::open(session.open()?.ok_or("the run has already finished")?)?;
        let (handle, news) = (session.handle(), Arc::<News>::default());
        handle.watch(Herald(news.clone(), notices.clone()).into_watcher());
        (session.stays, session.pace) = (true, Some(crate::provider::scripted::NATURAL_PACE));
        let thread = std::thread::Builder::new()
            .stack_size(8 << 20)
            .spawn(move || session.run())
            .map_err(|error| error.to_string())?;
        Self::new(recording, Link::Own(handle, thread), news)
    }

    pub fn attached(recording: Recording, notices: &Sender<Notice>) -> Result<Self, String> {
        let (news, (commands, queued)) = (Arc::<News>::default(), channel());
        socket::watch(&recording, Herald(news.clone(), notices.clone()).into_watcher())?;
        let (target, notices) = (recording.clone(), notices.clone());
        std::thread::spawn(move || {
            queued
                .iter()
                .try_for_each(|command| notices.send(Notice::Answered(socket::send(&target, &command))).map_err(drop))
        });
        Self::new(recording, Link::Attached(commands), news)
    }

    pub fn replay(recording: Recording, plays: bool) -> Result<Self, String> {
        let mut watched = Self::new(recording, Link::Replay, Arc::default())?;
        if plays {
            watched.toggle_play();
        }
        Ok(watched)
    }

    /// Stops this process's session, if it is one.
    pub fn close(self, cause: Cause) -> Option<(Finish, std::path::PathBuf)> {
        let Link::Own(handle, thread) = self.link else { return None };
        handle.end(cause);
        // A tapped program is given a signal first, and no say in a second request.
        handle.end(Cause::Stopped);
        Some((thread.join().ok()?, self.timeline.recording.path))
    }

    pub fn state(&self) -> &State {
        self.past.as_ref().map_or(&self.timeline.head, |past| &past.state)
    }

    /// The state to draw: in a live present, with the clock moved on to now.
    pub fn state_now(&self) -> State {
        let mut state = self.state().clone();
        if self.is_live() && self.past.is_none() && !self.loading {
            state.pass_time(runtime::unix_ms().saturating_sub(state.epoch_ms));
        }
        state
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.link, Link::Replay)
            && !self.news.gone.load(Ordering::SeqCst)
            && !self.timeline.head.is_finished()
    }

    /// Whether a process was running it at the moment on the screen.
    pub fn was_live(&self) -> bool {
        self.is_live() || self.past.is_some() || self.loading || self.news.unread.load(Ordering::SeqCst)
    }

    pub fn is_own(&self) -> bool {
        matches!(self.link, Link::Own(..))
    }

    pub fn is_replay(&self) -> bool {
        matches!(self.link, Link::Replay)
    }

    pub fn is_in_the_past(&self) -> bool {
        self.past.is_some()
    }

    pub fn is_playing(&self) -> bool {
        self.playing.is_some()
    }

    /// This process's session has ended short of the run's end.
    pub fn has_stopped(&self) -> bool {
        self.is_own() && self.news.gone.load(Ordering::SeqCst) && !self.was_live() && !self.timeline.head.is_finished()
    }

    pub fn send(&self, command: Command, notices: &Sender<Notice>) {
        let notices = notices.clone();
        match &self.link {
            Link::Own(handle, _) => {
                handle.command(command, move |verdict| drop(notices.send(Notice::Answered(verdict))))
            }
            Link::Attached(commands) => drop(commands.send(command)),
            Link::Replay => {}
        }
    }

    /// Pauses this process's session before the process is suspended. Gives its handle if it must be woken afterward.
    pub fn suspend(&self) -> Option<Handle> {
        let (Link::Own(handle, _), (sender, paused)) = (&self.link, channel()) else { return None };
        handle.with_engine(move |engine, now| _ = sender.send(engine.suspend(now)));
        paused.recv().ok()?.then(|| handle.clone())
    }

    pub fn catch_up(&mut self) -> Result<(), String> {
        if !self.damaged && (self.news.unread.swap(false, Ordering::SeqCst) || self.loading) {
            let more = self.timeline.catch_up(READING_SLICE);
            (self.loading, self.damaged) = (more == Ok(true), more.is_err());
            more?;
        }
        let (Some(since), Some(past)) = (self.playing, &mut self.past) else { return Ok(()) };
        let passed = (since.elapsed().as_secs_f64() * 1000.0 * self.speed) as u64;
        // Nobody wants to sit through the time that a run spent waiting for a person.
        let next_stop = self.timeline.stop_after(past.state.now.event);
        let idle_until = next_stop.filter(|_| !past.state.is_active()).map_or(0, |stop| stop.ms.saturating_sub(1000));
        let target = (past.state.now.ms + passed).max(idle_until);
        if passed > 0 {
            self.playing = Some(Instant::now());
            let before = past.state.now.event;
            past.advance((before + 2000).min(self.timeline.head.now.event), target);
            if past.state.now.event == before + 2000 {
                *past = self.timeline.at_time(target);
            }
            past.play_to(&self.timeline, target);
        }
        if past.state.now.event == self.timeline.head.now.event && !self.loading {
            self.go_to_present();
        }
        Ok(())
    }

    /// Finishes reading, for what must see the whole run.
    pub fn read_all(&mut self) -> Result<(), String> {
        while self.loading {
            self.catch_up()?;
        }
        Ok(())
    }

    pub fn toggle_play(&mut self) {
        if self.playing.take().is_none() {
            if self.past.is_none() {
                self.look_at(self.timeline.at_event(0));
            }
            self.playing = Some(Instant::now());
        }
    }

    fn look_at(&mut self, past: Playhead) {
        (self.past, self.playing, self.era) = (Some(past), None, new_era());
    }

    pub fn go_to_present(&mut self) {
        (self.past, self.playing) = (None, None);
    }

    pub fn go_to_event(&mut self, event: u32) {
        if event >= self.timeline.head.now.event {
            self.go_to_present()
        } else {
            self.look_at(self.timeline.at_event(event))
        }
    }

    pub fn go_to_time(&mut self, ms: u64) {
        if ms >= self.timeline.head.now.ms { self.go_to_present() } else { self.look_at(self.timeline.at_time(ms)) }
    }

    pub fn step(&mut self, forward: bool) {
        let here = self.state().now.event;
        self.go_to_event(match forward {
            true => self.timeline.stop_after(here).map_or(u32::MAX, |stop| stop.event),
            false => self.timeline.stop_before(here).map_or(0, |stop| stop.event),
        });
    }

    pub fn breakpoints(&self) -> &[Breakpoint] {
        &self.scratch.as_ref().map_or(&self.timeline.head, Engine::state).control.breakpoints
    }

    /// Sets or deletes a breakpoint for this screen alone, on a run that is not live.
    pub fn mark(&mut self, command: &Command, setup: &Setup) -> Verdict {
        let head = &self.timeline.head;
        self.scratch.get_or_insert_with(|| Engine::new(head.blank(), setup.clone(), None)).command(0, command)
    }

    /// Moves to the nearest breakpoint or watched write, and says which. With none, it goes to that end of the run.
    pub fn run_to_breakpoint(&mut self, forward: bool) -> Option<String> {
        let (head, here) = (&self.timeline.head, self.state().now.event);
        let mut candidates: Vec<(u32, TaskId, &Breakpoint)> = Vec::new();
        for breakpoint in self.breakpoints() {
            if let Trigger::Key(key) = &breakpoint.on {
                let writes =
                    head.versions.iter().filter(|(_, version)| version.key == *key && version.writer != Writer::Given);
                candidates.extend(writes.map(|(_, version)| (version.at.event, version.scope, breakpoint)));
            } else {
                let starts = head.tasks.iter().filter(|(id, task)| {
                    head.stands_on(breakpoint, *id) && task.end() != Some(&crate::run::End::Omitted)
                });
                candidates.extend(starts.map(|(id, task)| (task.started.event, id, breakpoint)));
            }
        }
        candidates.retain(|(event, ..)| if forward { *event > here } else { *event < here });
        candidates.sort_by_key(|(event, ..)| event.abs_diff(here));
        let holds = |(event, task, breakpoint): &&(u32, TaskId, &Breakpoint)| {
            breakpoint.condition.is_none() || self.timeline.at_event(*event).state.condition_holds(breakpoint, *task)
        };
        let found = candidates
            .iter()
            .take(MOST_TESTS)
            .find(holds)
            .map(|(event, _, breakpoint)| (*event, format!("breakpoint {}: {breakpoint}", breakpoint.number)));
        self.go_to_event(found.as_ref().map_or(if forward { u32::MAX } else { 0 }, |(event, _)| *event));
        found.map(|(_, said)| said)
    }
}
