//! The data folder's list of this person's runs: their figures, and the fact that they are trusted.
//!
//! A recording is trusted when it is the very file that a run here wrote, or a copy of one byte for byte.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Position, Recording};
use crate::files::{self, RECORDINGS};
use crate::run::{State, Status};
use crate::{config, text};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    pub name: String,
    pub path: PathBuf,
    pub parent: Option<String>,
    pub status: Status,
    #[serde(default)]
    pub live: bool,
    pub scripted: bool,
    pub started_unix_ms: u64,
    pub updated_unix_ms: u64,
    pub elapsed_s: f64,
    pub calls: u64,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    /// Calls that `cost_usd` leaves out.
    pub unpriced_calls: u64,
    pub retries: u64,
    pub interventions: u32,
    /// The length of the file when these figures were true.
    pub bytes: u64,
    /// The digest of the whole file, once its process has closed it.
    pub sha256: Option<String>,
}

impl Summary {
    /// In local time.
    pub fn started(&self) -> String {
        let time = jiff::Timestamp::from_millisecond(self.started_unix_ms as i64).unwrap_or_default();
        time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
    }

    pub fn cost_text(&self) -> String {
        match self.cost_usd {
            _ if self.scripted => "scripted".to_owned(),
            Some(usd) => format!("{}{}", text::dollars(usd), if self.unpriced_calls > 0 { "+?" } else { "" }),
            None => "unknown".to_owned(),
        }
    }

    pub(super) fn of(state: &State, path: &Path, bytes: u64, sha256: Option<String>) -> Self {
        Self {
            id: state.header.id.clone(),
            name: state.header.name.to_string(),
            path: path.to_owned(),
            parent: state.header.parent.clone(),
            status: state.status(false),
            live: false,
            scripted: state.header.script.is_some(),
            started_unix_ms: state.header.started_unix_ms,
            updated_unix_ms: state.epoch_ms.saturating_add(state.now.ms),
            elapsed_s: state.now.ms as f64 / 1000.0,
            calls: state.total.calls,
            tokens: state.total.usage.total(),
            cost_usd: state.total.cost(),
            unpriced_calls: state.total.unpriced_calls,
            retries: state.total.retries,
            interventions: state.interventions,
            bytes,
            sha256,
        }
    }
}

fn folder(name: &str) -> Result<PathBuf, String> {
    let folder = config::data_folder()?.join(name);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.map_err(|error| format!("cannot create {}: {error}", folder.display())).map(|()| folder)
}

/// Such as `20270102-3fa9c1`.
pub fn new_id() -> String {
    format!("{}-{:06x}", jiff::Timestamp::now().strftime("%Y%m%d"), fastrand::u32(..1 << 24))
}

pub(super) fn default_path(id: &str) -> Result<PathBuf, String> {
    Ok(folder("runs")?.join(format!("{id}.jsonl")))
}

pub(super) fn hex(digest: impl std::fmt::LowerHex) -> String {
    format!("{digest:x}")
}

pub(super) fn header_digest(recording: &Recording) -> Result<String, String> {
    Ok(hex(Sha256::digest(recording.reader(Position::default()).line()?.unwrap_or_default())))
}

pub(super) fn digest(recording: &Recording, end: Position) -> Result<Sha256, String> {
    let mut digest = Sha256::new();
    recording.copy(0..end.offset, |bytes| {
        digest.update(bytes);
        Ok(())
    })?;
    Ok(digest)
}

/// An entry is named for the header and for the file. A new file may take an old one's inode, but not its birth.
fn entry_path(header_digest: &str, file: &File) -> Result<PathBuf, String> {
    let about = file.metadata().map_err(|error| error.to_string())?;
    let birth = about.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Ok(folder("catalogue")?.join(format!("{header_digest}-{:x}-{:x}.json", about.ino(), birth.as_nanos())))
}

pub(super) fn save(header_digest: &str, file: &File, summary: &Summary) -> Result<(), String> {
    save_at(&entry_path(header_digest, file)?, summary)
}

fn save_at(path: &Path, summary: &Summary) -> Result<(), String> {
    let json = serde_json::to_vec(summary).map_err(|error| error.to_string())?;
    files::replace(path, &json).map_err(|error| format!("cannot write {}: {error}", path.display()))
}

fn entries(prefix: &str) -> Vec<(PathBuf, Summary)> {
    let listing = config::data_folder().ok().and_then(|folder| folder.join("catalogue").read_dir().ok());
    let paths =
        listing.into_iter().flatten().flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let read = |path: PathBuf| serde_json::from_slice(&std::fs::read(&path).ok()?).ok().map(|summary| (path, summary));
    let mut entries: Vec<(PathBuf, Summary)> = paths.filter_map(|entry| read(entry.path())).collect();
    entries.sort_by_key(|(_, summary)| std::cmp::Reverse(summary.updated_unix_ms));
    entries
}

/// `end` is where its last whole input ends.
pub fn is_trusted(recording: &Recording, end: Position) -> Result<bool, String> {
    let Some(file) = recording.file() else { return Ok(false) };
    let header = header_digest(recording)?;
    if entry_path(&header, file)?.exists() {
        return Ok(true);
    }
    let whole = Some(hex(digest(recording, end)?.finalize()));
    Ok(entries(&header).iter().any(|(_, summary)| summary.sha256 == whole))
}

/// Brings an entry up to date with its file, which a live or a killed run has outgrown. `None` if the file has gone.
fn refreshed(entry: &Path, known: &Summary) -> Option<Summary> {
    if known.path.metadata().ok()?.len() == known.bytes && known.sha256.is_some() {
        return Some(known.clone());
    }
    let recording = Recording::open(&known.path).ok()?;
    let (live, length) = (recording.is_live(), recording.length());
    if length == known.bytes && !live {
        return Some(known.clone());
    }
    let state = recording.load().ok()?;
    let summary = Summary { status: state.status(live), live, ..Summary::of(&state, &known.path, length, None) };
    if !live && summary.id == known.id {
        // The entry only spares the next listing this work.
        let _ = save_at(entry, &summary);
    }
    (summary.id == known.id).then_some(summary)
}

/// The runs whose recordings are still there, latest first.
pub fn runs() -> Vec<Summary> {
    let mut seen = std::collections::HashSet::new();
    let latest_at_each_path = entries("").into_iter().filter(|(_, summary)| seen.insert(summary.path.clone()));
    latest_at_each_path.filter_map(|(entry, known)| refreshed(&entry, &known)).collect()
}

/// Dollars spent by the runs that were last active in this calendar month, whether or not their recordings remain.
pub fn spent_this_month() -> f64 {
    let first = jiff::ZonedDateTime::now().first_of_month().and_then(|day| day.start_of_day());
    let since = first.map_or(0, |first| first.timestamp().as_millisecond() as u64);
    let mut seen = std::collections::HashSet::new();
    let paid = entries("")
        .into_iter()
        .filter(|(_, run)| !run.scripted && run.updated_unix_ms >= since && seen.insert(run.id.clone()));
    paid.filter_map(|(entry, known)| refreshed(&entry, &known).unwrap_or(known).cost_usd)
        .fold(0.0, |sum, usd| sum + usd)
}

/// A path, `last`, a bundled recording's name, or a run's id or its last six digits.
pub fn locate(name: &str) -> Result<Recording, String> {
    if Path::new(name).is_file() {
        return Recording::open(Path::new(name));
    }
    if let Some(file) = RECORDINGS.get_file(format!("{name}.jsonl")) {
        return Ok(Recording::bundled(name, file.contents()));
    }
    let known: Vec<Summary> =
        entries("").into_iter().map(|(_, summary)| summary).filter(|run| run.path.exists()).collect();
    let is_named = |run: &&Summary| name == "last" || run.id == name || run.id.rsplit('-').next() == Some(name);
    match known.iter().find(is_named) {
        Some(run) => Recording::open(&run.path),
        None if name == "last" => Err("there are no runs yet; try `swarm-tui demo`".to_owned()),
        None if name.contains(['/', '.']) => Recording::open(Path::new(name)),
        None => {
            let bundled = files::bundled_names(&RECORDINGS, "jsonl");
            Err(text::unknown(
                "recording",
                name,
                ["last"].into_iter().chain(bundled).chain(known.iter().map(|run| &*run.id)),
            ))
        }
    }
}
