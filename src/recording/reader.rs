//! Reads a recording, which may still be growing. A torn end is left unread; damage elsewhere is an error.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::run::{Damage, FORMAT_VERSION, Header, Record, State};

const CHUNK: usize = 128 << 10;
/// How many events pass from one thread to the other at a time.
const BATCH: usize = 512;
/// The longest line, and the most that the lines of one input may add up to.
pub(super) const LONGEST_INPUT: usize = 256 << 20;

#[derive(Debug)]
enum Bytes {
    File(File),
    Bundled(&'static [u8]),
}

/// An open recording. Copies share the open file.
#[derive(Clone, Debug)]
pub struct Recording {
    /// Its path, or a bundled recording's name.
    pub path: PathBuf,
    bytes: Arc<Bytes>,
}

/// The start of a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub offset: u64,
    lines_before: u32,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, String> {
        let file = File::open(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(Self { path: path.to_owned(), bytes: Arc::new(Bytes::File(file)) })
    }

    pub fn bundled(name: &str, bytes: &'static [u8]) -> Self {
        Self { path: name.into(), bytes: Arc::new(Bytes::Bundled(bytes)) }
    }

    pub fn file(&self) -> Option<&File> {
        if let Bytes::File(file) = &*self.bytes { Some(file) } else { None }
    }

    pub fn length(&self) -> u64 {
        match &*self.bytes {
            Bytes::File(file) => file.metadata().map_or(0, |about| about.len()),
            Bytes::Bundled(bytes) => bytes.len() as u64,
        }
    }

    /// Whether a process is writing it.
    pub fn is_live(&self) -> bool {
        self.file().is_some_and(|file| match file.try_lock_shared() {
            Ok(()) => file.unlock().is_err(),
            Err(error) => matches!(error, std::fs::TryLockError::WouldBlock),
        })
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, String> {
        let read = match &*self.bytes {
            Bytes::File(file) => file.read_at(buffer, offset),
            Bytes::Bundled(bytes) => std::io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer),
        };
        read.map_err(|error| format!("cannot read {}: {error}", self.path.display()))
    }

    /// Hands the bytes of a range to `take`, a chunk at a time.
    pub(super) fn copy(
        &self,
        range: std::ops::Range<u64>,
        mut take: impl FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut offset, mut chunk) = (range.start, vec![0; CHUNK]);
        while offset < range.end {
            let wanted = CHUNK.min((range.end - offset) as usize);
            let length = self.read_at(&mut chunk[..wanted], offset)?;
            if length == 0 {
                return Err(format!("{} has become shorter", self.path.display()));
            }
            take(&chunk[..length])?;
            offset += length as u64;
        }
        Ok(())
    }

    /// The state before any event, and a reader at the first.
    pub fn begin(&self) -> Result<(State, Reader), String> {
        #[derive(Deserialize)]
        struct Version {
            swarm_tui: u32,
        }
        let (mut reader, name) = (self.reader(Position::default()), self.path.display());
        let line = reader.line()?.unwrap_or_default();
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let header: Header = match serde_json::from_slice(line) {
            Ok(Version { swarm_tui: FORMAT_VERSION }) => {
                serde_json::from_slice(line).map_err(|error| format!("{name}:1: the header is damaged: {error}"))?
            }
            Ok(Version { swarm_tui }) => {
                return Err(format!(
                    "{name} is in recording format version {swarm_tui}, and this swarm-tui reads version {FORMAT_VERSION}; it needs a newer release"
                ));
            }
            Err(_) => return Err(format!("{name}:1: this is not a recording, or its header is cut short")),
        };
        Ok((State::new(header), reader))
    }

    pub fn reader(&self, position: Position) -> Reader {
        Reader { recording: self.clone(), buffer: Vec::new(), start: 0, position }
    }

    /// The state at the end.
    pub fn load(&self) -> Result<State, String> {
        let (mut state, mut reader) = self.begin()?;
        reader.read_to_end(|record, _| state.apply(record)).map(|()| state)
    }
}

pub struct Reader {
    recording: Recording,
    buffer: Vec<u8>,
    /// Where `position` is in the buffer.
    start: usize,
    pub(super) position: Position,
}

impl Reader {
    fn complain(&self, line: u32, what: impl std::fmt::Display) -> String {
        format!("{}:{line}: the recording is damaged at line {line}: {what}", self.recording.path.display())
    }

    /// The next whole line.
    pub(super) fn line(&mut self) -> Result<Option<&[u8]>, String> {
        let mut searched = 0;
        loop {
            if let Some(length) = memchr::memchr(b'\n', &self.buffer[self.start + searched..]) {
                let (start, length) = (self.start, searched + length + 1);
                self.start += length;
                self.position = Position {
                    offset: self.position.offset + length as u64,
                    lines_before: self.position.lines_before + 1,
                };
                return Ok(Some(&self.buffer[start..start + length]));
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            searched = self.buffer.len();
            let wanted = if searched < CHUNK { CHUNK } else { self.rest_of_line(searched)? };
            self.buffer.shrink_to(CHUNK * 2);
            self.buffer.reserve_exact(wanted);
            self.buffer.resize(searched + wanted, 0);
            let length =
                self.recording.read_at(&mut self.buffer[searched..], self.position.offset + searched as u64)?;
            self.buffer.truncate(searched + length);
            if length == 0 {
                // A resume may replace a torn end, so none of it is kept.
                self.buffer.clear();
                return Ok(None);
            }
        }
    }

    /// How much more there is of a long line. A buffer that doubled until it found the end would take three times as much.
    fn rest_of_line(&self, known: usize) -> Result<usize, String> {
        let (mut chunk, mut length) = (vec![0; CHUNK], known);
        while length <= LONGEST_INPUT {
            let read = self.recording.read_at(&mut chunk, self.position.offset + length as u64)?;
            match memchr::memchr(b'\n', &chunk[..read]) {
                Some(end) => return Ok(length + end + 1 - known),
                None if read == 0 => return Ok(0),
                None => length += read,
            }
        }
        Err(self
            .complain(self.position.lines_before + 1, format!("it is over the limit of {} MiB", LONGEST_INPUT >> 20)))
    }

    pub(super) fn record(&mut self) -> Result<Option<Record>, String> {
        loop {
            let Some(line) = self.line()? else { return Ok(None) };
            if line.trim_ascii().is_empty() {
                continue;
            }
            let parsed = std::str::from_utf8(line).map_err(|error| error.to_string()).and_then(|line| {
                serde_json::from_str(line)
                    .map_err(|error| error.to_string().split(" at line ").next().unwrap_or_default().to_owned())
            });
            return parsed
                .map(Some)
                .map_err(|why| self.complain(self.position.lines_before, crate::text::clip(&why, 160)));
        }
    }

    /// Adds the events of the next input, each with the position after it. False if that input is not all there.
    pub fn input(&mut self, records: &mut Vec<(Record, Position)>) -> Result<bool, String> {
        let (before, known) = (self.position, records.len());
        while let Some(record) = self.record()? {
            let is_last = !record.more;
            records.push((record, self.position));
            if is_last {
                return Ok(true);
            } else if self.position.offset - before.offset > LONGEST_INPUT as u64 {
                return Err(self.complain(self.position.lines_before, "the events of one input never end"));
            }
        }
        records.truncate(known);
        self.position = before;
        Ok(false)
    }

    pub(super) fn blame(&self, after: Position, damage: Damage) -> String {
        self.complain(after.lines_before, damage)
    }

    /// Hands each event of every whole input to `apply`, while another thread reads ahead.
    pub(super) fn read_to_end(
        &mut self,
        mut apply: impl FnMut(&Record, Position) -> Result<(), Damage>,
    ) -> Result<(), String> {
        let (sender, batches) = std::sync::mpsc::sync_channel(4);
        let (applied, read) = std::thread::scope(|scope| {
            let reader = &mut *self;
            let reading = scope.spawn(move || {
                loop {
                    let mut batch = Vec::with_capacity(BATCH * 2);
                    let mut more = Ok(true);
                    while more == Ok(true) && batch.len() < BATCH {
                        more = reader.input(&mut batch);
                    }
                    if sender.send(batch).is_err() || more != Ok(true) {
                        return more.map(drop);
                    }
                }
            });
            let applied = batches.into_iter().try_for_each(|batch| {
                batch.iter().try_for_each(|(record, after)| apply(record, *after).map_err(|damage| (*after, damage)))
            });
            (applied, reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        applied.map_err(|(after, damage)| self.blame(after, damage)).and(read)
    }
}
