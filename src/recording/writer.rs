//! Appends to a recording under a lock, and syncs it about once a second on a thread of its own.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::catalogue::{self, Summary};
use super::{Position, Recording};
use crate::run::{Header, Record, State};

const SYNC_EVERY: Duration = Duration::from_secs(1);
const LARGE_WRITE: usize = 1 << 20;

/// Syncs a recording from any thread.
#[derive(Clone)]
pub struct Syncer {
    file: Arc<File>,
    failure: Arc<OnceLock<String>>,
}

impl Syncer {
    pub fn sync(&self) -> Result<(), String> {
        if let Err(error) = self.file.sync_data() {
            self.failure.get_or_init(|| error.to_string());
        }
        self.health()
    }

    /// A sync that has failed once may have lost data, whatever later ones say.
    fn health(&self) -> Result<(), String> {
        self.failure.get().map_or(Ok(()), |why| Err(why.clone()))
    }
}

pub struct Writer {
    pub path: PathBuf,
    syncer: Syncer,
    dirty: SyncSender<()>,
    header_digest: String,
    /// Of everything in the file.
    digest: Sha256,
    lines: Vec<u8>,
}

impl Writer {
    /// Makes a new recording, at `path` or in the data folder. It never overwrites.
    pub fn create(path: Option<&Path>, header: &Header) -> Result<Self, String> {
        let path = path.map_or_else(|| catalogue::default_path(&header.id), |path| Ok(path.to_owned()))?;
        let mut line = serde_json::to_vec(header).map_err(|error| format!("cannot record this run: {error}"))?;
        line.push(b'\n');
        let file =
            OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path).map_err(|error| {
                match error.kind() {
                    std::io::ErrorKind::AlreadyExists => {
                        format!("{} already exists, and a recording is never overwritten", path.display())
                    }
                    _ => format!("cannot create {}: {error}", path.display()),
                }
            })?;
        let mut writer = Self::lock(&path, file)?;
        writer.header_digest = catalogue::hex(Sha256::digest(&line));
        writer.write(&line).inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        Ok(writer)
    }

    /// Takes the lock on a recording. Nothing is changed until [`Writer::go_on_from`].
    pub fn open(path: &Path) -> Result<Self, String> {
        let file = OpenOptions::new()
            .append(true)
            .open(path)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Self::lock(path, file)
    }

    fn lock(path: &Path, file: File) -> Result<Self, String> {
        // A reader holds the lock for an instant to see whether the run is live.
        let locked =
            (0..20).any(|_| file.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).is_ok());
        if !locked {
            return Err(format!(
                "{0} is live in another process; reach it with `swarm-tui attach {0}` or `ctl`",
                path.display()
            ));
        }
        let path = path.canonicalize().map_err(|error| format!("{}: {error}", path.display()))?;
        let syncer = Syncer { file: Arc::new(file), failure: Arc::default() };
        let (dirty, changes) = sync_channel(1);
        let (background, mut folder) = (syncer.clone(), path.parent().map(Path::to_owned));
        std::thread::spawn(move || {
            while changes.recv().is_ok() {
                std::thread::sleep(SYNC_EVERY);
                // The next write reports a failure, and not every file system can sync a folder.
                let _ = (background.sync(), folder.take().map(|folder| File::open(folder)?.sync_all()));
            }
        });
        Ok(Self { path, syncer, dirty, header_digest: String::new(), digest: Sha256::new(), lines: Vec::new() })
    }

    /// Drops whatever follows the last whole input of this writer's own recording.
    pub fn go_on_from(&mut self, recording: &Recording, end: Position) -> Result<(), String> {
        self.header_digest = catalogue::header_digest(recording)?;
        self.digest = catalogue::digest(recording, end)?;
        self.syncer.file.set_len(end.offset).map_err(|error| self.failed(error))
    }

    /// Copies a parent's events, up to `end`, after this recording's own header.
    pub fn inherit(&mut self, parent: &Recording, end: Position) -> Result<(), String> {
        let first = parent.begin()?.1.position;
        parent.copy(first.offset..end.offset, |bytes| self.write(bytes))
    }

    fn failed(&self, why: impl std::fmt::Display) -> String {
        format!("cannot write {}: {why}", self.path.display())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.syncer.health().map_err(|why| self.failed(why))?;
        (&*self.syncer.file).write_all(bytes).map_err(|error| self.failed(error))?;
        self.digest.update(bytes);
        // A full channel means that a sync is already due.
        let _ = self.dirty.try_send(());
        Ok(())
    }

    /// Hands events to the operating system, in one write unless they are many.
    pub fn append(&mut self, records: &[Record]) -> Result<(), String> {
        let (mut lines, mut input_start) = (std::mem::take(&mut self.lines), 0);
        lines.clear();
        for record in records {
            serde_json::to_writer(&mut lines, record).map_err(|error| self.failed(error))?;
            lines.push(b'\n');
            if lines.len() - input_start > super::reader::LONGEST_INPUT {
                return Err(self.failed("one moment of the run is too large to be read back"));
            }
            if !record.more && lines.len() > LARGE_WRITE {
                self.write(&lines)?;
                lines.clear();
            }
            input_start = if record.more { input_start } else { lines.len() };
        }
        let written = self.write(&lines);
        self.lines = lines;
        written
    }

    pub fn syncer(&self) -> Syncer {
        self.syncer.clone()
    }

    pub fn file(&self) -> &File {
        &self.syncer.file
    }

    /// Lists the run among this person's own, which is what makes it trusted.
    pub fn enrol(&self, state: &State) -> Result<(), String> {
        catalogue::save(&self.header_digest, self.file(), &Summary::of(state, &self.path, 0, None))
    }

    /// Syncs, notes the run's figures and lets go of the lock.
    pub fn close(self, state: &State) -> Result<(), String> {
        self.syncer.sync().map_err(|why| self.failed(why))?;
        let length = self.file().metadata().map_or(0, |about| about.len());
        let summary = Summary::of(state, &self.path, length, Some(catalogue::hex(self.digest.clone().finalize())));
        catalogue::save(&self.header_digest, self.file(), &summary)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // The syncing thread may keep the file open a moment longer, and closing it would unlock it anyway.
        let _ = self.syncer.file.unlock();
    }
}
