//! The file tools. Every path is opened through cap-std, so none leads out of the working folder.

use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};

use crate::config::{self, Secrets};
use crate::run::{FileJob, JobResult};
use crate::swarm::Scope;

const READ_AT_ONCE: usize = 48 << 10;
const LARGEST_FILE: u64 = 8 << 20;
const MOST_LISTED: usize = 1000;
const MOST_MATCHES: usize = 200;
const RECORDING_STARTS: &[u8] = b"{\"swarm_tui\":";

struct Reach {
    folder: PathBuf,
    dir: Dir,
    /// A path must be in each of these.
    globs: Vec<GlobSet>,
    verb: &'static str,
    /// The settings and the record of what is trusted, which may lie inside the working folder.
    own_folders: Vec<PathBuf>,
}

/// A plain name also stands for everything under it.
fn globs(patterns: &[String]) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.iter().map(|pattern| pattern.trim_start_matches("./").trim_end_matches('/')) {
        let under = (!pattern.contains(['*', '?', '[', '{']))
            .then(|| if pattern == "." { "**".to_owned() } else { format!("{pattern}/**") });
        for pattern in under.as_deref().into_iter().chain([pattern]) {
            set.add(GlobBuilder::new(pattern).literal_separator(true).build().map_err(|error| error.to_string())?);
        }
    }
    set.build().map_err(|error| error.to_string())
}

fn is_private(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name == ".git" || name.starts_with(".env")
}

impl Reach {
    fn new(folder: &Path, scopes: &[Scope], writes: bool) -> Result<Self, String> {
        let dir = Dir::open_ambient_dir(folder, cap_std::ambient_authority())
            .map_err(|error| format!("cannot open the working folder: {error}"))?;
        let patterns =
            scopes.iter().filter_map(|scope| if writes { scope.write.as_deref() } else { scope.read.as_deref() });
        let own = config::folders()
            .into_iter()
            .flat_map(|folders| [folders.config_dir().to_owned(), folders.data_dir().to_owned()]);
        Ok(Self {
            folder: folder.canonicalize().map_err(|error| error.to_string())?,
            dir,
            globs: patterns.map(globs).collect::<Result<_, _>>()?,
            verb: if writes { "write" } else { "read" },
            own_folders: own.map(|path| path.canonicalize().unwrap_or(path)).collect(),
        })
    }

    fn permit(&self, path: &Path) -> Result<(), String> {
        if path.iter().any(is_private) || self.own_folders.iter().any(|own| self.folder.join(path).starts_with(own)) {
            return Err(format!("{} is never open to tools", path.display()));
        }
        if !self.globs.iter().all(|globs| globs.is_match(path)) {
            return Err(format!("{} is outside this agent's {} scope", path.display(), self.verb));
        }
        Ok(())
    }

    /// The path that `given` really names, with links followed. It must be permitted both as named and as it is.
    fn resolve(&self, given: &str) -> Result<PathBuf, String> {
        let outside = || format!("{given} is outside the working folder");
        let mut named = PathBuf::new();
        for part in Path::new(given).strip_prefix(&self.folder).unwrap_or(Path::new(given)).components() {
            match part {
                Component::Normal(name) => named.push(name),
                Component::CurDir => {}
                Component::ParentDir if named.pop() => {}
                _ => return Err(outside()),
            }
        }
        self.permit(&named)?;
        let existing = named.ancestors().find(|path| self.dir.symlink_metadata(path).is_ok()).unwrap_or(Path::new(""));
        let base = if existing.as_os_str().is_empty() {
            PathBuf::new()
        } else {
            self.dir.canonicalize(existing).map_err(|_| outside())?
        };
        let real: PathBuf = base
            .components()
            .filter(|part| *part != Component::CurDir)
            .chain(named.components().skip(existing.components().count()))
            .collect();
        self.permit(&real).map(|()| real)
    }

    /// `None` when there is no such file.
    fn bytes(&self, path: &Path) -> Result<Option<Vec<u8>>, String> {
        let failed = |error: std::io::Error| format!("cannot read {}: {error}", path.display());
        match self.dir.metadata(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(failed(error)),
            Ok(about) if !about.is_file() => return Err(format!("{} is not a file", path.display())),
            Ok(about) if about.len() > LARGEST_FILE => {
                return Err(format!("{} is over the limit of {} MiB", path.display(), LARGEST_FILE >> 20));
            }
            Ok(_) => {}
        }
        let mut bytes = Vec::new();
        self.dir.open(path).and_then(|file| file.take(LARGEST_FILE).read_to_end(&mut bytes)).map_err(failed)?;
        if bytes.starts_with(RECORDING_STARTS) {
            return Err(format!("{} is a recording, which is never open to tools", path.display()));
        }
        Ok(Some(bytes))
    }

    fn text(&self, path: &Path) -> Result<Option<String>, String> {
        self.bytes(path)?
            .map(String::from_utf8)
            .transpose()
            .map_err(|_| format!("{} is not UTF-8 text", path.display()))
    }

    /// The permitted files that match, in order. Links are not followed, and ignore files are honoured.
    fn walk(&self, glob: &str) -> Result<impl Iterator<Item = PathBuf>, String> {
        let wanted = globs(&[glob.to_owned()])?;
        let mut walk = ignore::WalkBuilder::new(&self.folder);
        walk.hidden(false)
            .parents(false)
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(|entry| !is_private(entry.file_name()));
        let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        let paths = files.filter_map(|entry| entry.path().strip_prefix(&self.folder).ok().map(Path::to_owned));
        Ok(paths.filter(move |path| wanted.is_match(path) && self.permit(path).is_ok()))
    }

    fn search(&self, pattern: &str, glob: &str, secrets: &Secrets) -> Result<Vec<String>, String> {
        let matcher = grep_regex::RegexMatcher::new_line_matcher(pattern).map_err(|error| error.to_string())?;
        let mut searcher = SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).build();
        let mut found = Vec::new();
        for path in self.walk(&if glob.contains('/') { glob.to_owned() } else { format!("**/{glob}") })? {
            let Ok(Some(text)) = self.text(&path) else { continue };
            let sink = sinks::Lossy(|number, line: &str| {
                found.push(format!("{}:{number}: {}", path.display(), crate::text::clip(line, 300)));
                Ok(found.len() <= MOST_MATCHES)
            });
            // Keys go first, or which patterns match would spell one out.
            searcher
                .search_slice(&matcher, secrets.blanked(&text).as_bytes(), sink)
                .map_err(|error| error.to_string())?;
            if found.len() > MOST_MATCHES {
                break;
            }
        }
        Ok(found)
    }

    /// Writes beside the file and renames, so that a crash leaves the old text or the new.
    fn write(&self, path: &Path, content: &str) -> std::io::Result<()> {
        if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
            self.dir.create_dir_all(parent)?;
        }
        let beside = path.with_file_name(format!(".swarm-tui-{:016x}", fastrand::u64(..)));
        let mut file = self.dir.open_with(&beside, cap_std::fs::OpenOptions::new().write(true).create_new(true))?;
        let written = (|| {
            self.dir.metadata(path).map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
            file.write_all(content.as_bytes())?;
            file.sync_data()?;
            self.dir.rename(&beside, &self.dir, path)
        })();
        written.inspect_err(|_| drop(self.dir.remove_file(&beside)))
    }
}

fn lines(mut found: Vec<String>, most: usize) -> String {
    if found.len() > most {
        found[most] = format!("[cut after {most}; narrow the search]");
    }
    if found.is_empty() { "Nothing matches.".to_owned() } else { found.join("\n") }
}

pub(super) fn work(folder: &Path, secrets: &Secrets, scopes: &[Scope], job: FileJob) -> Result<JobResult, String> {
    let reach = Reach::new(folder, scopes, matches!(job, FileJob::Inspect { .. } | FileJob::Write { .. }))?;
    Ok(JobResult::Text(match job {
        FileJob::Read { path, offset } => {
            let text = reach.text(&reach.resolve(&path)?)?.ok_or_else(|| format!("there is no file {path}"))?;
            let text = secrets.blanked(&text);
            let (start, end) =
                (text.floor_char_boundary(offset), text.floor_char_boundary(offset.saturating_add(READ_AT_ONCE)));
            let cut = (end < text.len())
                .then(|| format!("\n[cut: the file has {} bytes; go on with offset {end}]", text.len()));
            format!("{}{}", &text[start..end], cut.unwrap_or_default())
        }
        FileJob::List { glob } => lines(
            reach.walk(&glob)?.take(MOST_LISTED + 1).map(|path| path.display().to_string()).collect(),
            MOST_LISTED,
        ),
        FileJob::Search { pattern, glob } => {
            lines(reach.search(&pattern, glob.as_deref().unwrap_or("*"), secrets)?, MOST_MATCHES)
        }
        FileJob::Inspect { path } => {
            let real = reach.resolve(&path)?;
            let before = reach.text(&real)?;
            // What it held is recorded so that it can be restored, and a key may not be recorded.
            if before.as_deref().is_some_and(|text| secrets.appear_in(text)) {
                return Err(format!("{path} holds a provider key, so tools may not change it"));
            }
            return Ok(JobResult::Inspected { path: real.to_string_lossy().into_owned(), before });
        }
        FileJob::Write { path, before, content } => {
            let real = reach.resolve(&path)?;
            match reach.text(&real)? {
                Some(now) if now == content => {}
                now if now.as_deref() != before.as_deref() => {
                    return Err(format!("{path} changed meanwhile; read it again"));
                }
                _ => reach.write(&real, &content).map_err(|error| format!("cannot write {path}: {error}"))?,
            }
            format!("Wrote {path} ({} bytes).", content.len())
        }
    }))
}

/// Puts a file back as it was, or removes it if it did not exist. A person may have edited it, so a copy goes to `kept`.
pub fn restore(folder: &Path, path: &str, before: Option<&str>, kept: &Path) -> Result<(), String> {
    let reach = Reach::new(folder, &[], true)?;
    let real = reach.resolve(path)?;
    let (now, copy) = (reach.bytes(&real)?, kept.join(&real));
    if let Some(bytes) = &now {
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(copy.parent().unwrap_or(kept));
        made.and_then(|()| std::fs::write(&copy, bytes))
            .map_err(|error| format!("cannot keep a copy of {path}: {error}"))?;
    }
    let restored = match (before, now) {
        (Some(text), _) => reach.write(&real, text),
        (None, Some(_)) => reach.dir.remove_file(&real),
        (None, None) => Ok(()),
    };
    restored.map_err(|error| format!("cannot restore {path}: {error}"))
}
