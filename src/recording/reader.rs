//! Reads a recording, which may still be growing. A torn end is left unread; damage elsewhere is an error.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::run::{Damage, FORMAT_VERSION, Header, Record, State};

const CHUNK: usize = 128 << 10;
/// How many events pass from one thread to the other at a time.
const BATCH: usize = 512;
/// With this many bytes still to read, one thread parses while the other folds.
const WORTH_A_THREAD: u64 = 1 << 20;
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
        Reader { recording: self.clone(), buffer: Vec::new(), start: 0, position, ahead: None }
    }

    /// The state at the end.
    pub fn load(&self) -> Result<State, String> {
        let (mut state, mut reader) = self.begin()?;
        reader.feed(Duration::MAX, |record, _| state.apply(record)).map(|_| state)
    }
}

/// Events, each with the position after it.
type Batch = Vec<(Record, Position)>;

pub struct Reader {
    recording: Recording,
    buffer: Vec<u8>,
    /// Where `position` is in the buffer.
    start: usize,
    pub(super) position: Position,
    ahead: Option<Receiver<Batch>>,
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

    /// Adds the events of the next input. False if that input is not all there.
    fn input(&mut self, records: &mut Batch) -> Result<bool, String> {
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

    /// Starts a thread that parses what follows. It stops at any fault, which this reader then meets for itself.
    fn read_ahead(&self) -> Receiver<Batch> {
        let ((sender, batches), mut reader) = (sync_channel(4), self.recording.reader(self.position));
        let _ = std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
            loop {
                let (mut batch, mut whole) = (Vec::with_capacity(BATCH * 2), 0);
                while whole < BATCH && reader.input(&mut batch) == Ok(true) {
                    whole = batch.len();
                }
                batch.truncate(whole);
                if sender.send(batch).is_err() || whole < BATCH {
                    return;
                }
            }
        });
        batches
    }

    /// Hands each event of every whole input to `apply`, for about `patience`. True if there may be more.
    pub(super) fn feed(
        &mut self,
        patience: Duration,
        mut apply: impl FnMut(&Record, Position) -> Result<(), Damage>,
    ) -> Result<bool, String> {
        let (began, mut batch) = (Instant::now(), Batch::new());
        if self.ahead.is_none() && self.recording.length() > self.position.offset + WORTH_A_THREAD {
            self.ahead = Some(self.read_ahead());
            (self.buffer, self.start) = (Vec::new(), 0);
        }
        loop {
            match self.ahead.as_ref().map(|ahead| ahead.recv_timeout(patience.saturating_sub(began.elapsed()))) {
                Some(Ok(parsed)) => batch = parsed,
                Some(Err(RecvTimeoutError::Timeout)) => return Ok(true),
                Some(Err(RecvTimeoutError::Disconnected)) => self.ahead = None,
                None if self.input(&mut batch)? => {}
                None => return Ok(false),
            }
            for (record, after) in batch.drain(..) {
                apply(&record, after).map_err(|damage| self.complain(after.lines_before, damage))?;
                self.position = after;
            }
            if began.elapsed() >= patience {
                return Ok(true);
            }
        }
    }
}
