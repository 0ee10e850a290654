//! A recording that can be followed as it grows, and looked at from any moment of its past.

use std::time::Duration;

use super::{Position, Reader, Recording};
use crate::run::{Event, Moment, Record, State};

/// The most [`effort`] that a seek spends from a snapshot.
const BETWEEN_SNAPSHOTS: u64 = 8000;

pub struct Timeline {
    pub recording: Recording,
    /// The state after all that has been read.
    pub head: State,
    /// The moments that stepping stops at.
    stops: imbl::Vector<Moment>,
    reader: Reader,
    snapshots: Vec<(State, Position)>,
    /// Since the last snapshot.
    effort: u64,
}

/// A state in the past, which can move forward cheaply.
pub struct Playhead {
    pub state: State,
    reader: Reader,
    /// Read, and found to lie ahead.
    next: Option<Record>,
}

/// What it took to read an event of this many bytes into `state`: one for itself, and one for whatever takes as long.
fn effort(event: &Event, bytes: u64, state: &State) -> u64 {
    let parts = match event {
        Event::Planned { task, .. } | Event::Ended { task, .. } => {
            state.tasks[*task].progress().map_or(0, |(_, all)| all)
        }
        _ => 0,
    };
    1 + (bytes + 64) / 128 + parts as u64 / 4
}

fn is_a_stop(event: &Event) -> bool {
    match event {
        Event::Requested(_) | Event::Ran { .. } | Event::Failed { .. } | Event::Commanded { .. } => true,
        Event::Ended { end, .. } => end.has_value(),
        Event::Waiting { wait, .. } => wait.needs_a_person(),
        _ => false,
    }
}

impl Timeline {
    /// Reads only the header.
    pub fn open(recording: Recording) -> Result<Self, String> {
        let (head, reader) = recording.begin()?;
        Ok(Self {
            recording,
            snapshots: vec![(head.clone(), reader.position)],
            head,
            stops: imbl::Vector::new(),
            reader,
            effort: 0,
        })
    }

    /// Reads all that there is.
    pub fn whole(recording: Recording) -> Result<Self, String> {
        let mut timeline = Self::open(recording)?;
        timeline.catch_up(Duration::MAX).map(|_| timeline)
    }

    /// Where the last whole input that has been read ends.
    pub fn end(&self) -> Position {
        self.reader.position
    }

    /// Reads what is new, for about `patience`. True if there may be more.
    pub fn catch_up(&mut self, patience: Duration) -> Result<bool, String> {
        let Self { head, stops, reader, snapshots, effort: spent, .. } = self;
        let mut before = reader.position.offset;
        reader.feed(patience, |record, after| {
            head.apply(record)?;
            stops.extend(is_a_stop(&record.event).then_some(head.now));
            *spent += effort(&record.event, after.offset - std::mem::replace(&mut before, after.offset), head);
            // Each snapshot keeps its own copy of every call in flight, so many of those call for fewer.
            let gap = BETWEEN_SNAPSHOTS.max(u64::from(head.total.in_flight) * 5);
            if *spent >= gap {
                snapshots.push((head.clone(), after));
                *spent = 0;
            }
            Ok(())
        })
    }

    /// The first moment after an event that stepping stops at.
    pub fn stop_after(&self, event: u32) -> Option<Moment> {
        self.stops.get(self.stops_before(event + 1)).copied()
    }

    pub fn stop_before(&self, event: u32) -> Option<Moment> {
        self.stops.get(self.stops_before(event).checked_sub(1)?).copied()
    }

    fn stops_before(&self, event: u32) -> usize {
        self.stops.binary_search_by(|stop| stop.event.cmp(&event)).unwrap_or_else(|place| place)
    }

    /// How much of the file has been read, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.reader.position.offset as f64 / self.recording.length().max(1) as f64
    }

    fn snapshot(&self, is_before: impl Fn(Moment) -> bool) -> Playhead {
        let index = self.snapshots.partition_point(|(state, _)| is_before(state.now)).saturating_sub(1);
        let (state, position) = &self.snapshots[index];
        Playhead { state: state.clone(), reader: self.recording.reader(*position), next: None }
    }

    /// The state after `event` events.
    pub fn at_event(&self, event: u32) -> Playhead {
        let mut playhead = self.snapshot(|moment| moment.event <= event);
        playhead.advance(event.min(self.head.now.event), u64::MAX);
        playhead
    }

    /// The state after `event` events, and where the last of them ends.
    pub fn cut_at(&self, event: u32) -> (State, Position) {
        let Playhead { state, reader, .. } = self.at_event(event);
        (state, reader.position)
    }

    pub fn at_time(&self, ms: u64) -> Playhead {
        let mut playhead = self.snapshot(|moment| moment.ms <= ms);
        playhead.play_to(self, ms);
        playhead
    }
}

impl Playhead {
    /// Only events that the timeline has read are asked for, and those were sound.
    pub fn advance(&mut self, last_event: u32, last_ms: u64) {
        while self.state.now.event < last_event {
            let Some(record) = self.next.take().or_else(|| self.reader.record().ok().flatten()) else { return };
            if record.t > last_ms {
                self.next = Some(record);
                return;
            } else if self.state.apply(&record).is_err() {
                return;
            }
        }
    }

    pub fn play_to(&mut self, timeline: &Timeline, ms: u64) {
        self.advance(timeline.head.now.event, ms);
        self.state.pass_time(ms.min(timeline.head.now.ms));
    }
}
