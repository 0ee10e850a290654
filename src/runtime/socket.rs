//! The control socket, by which `ctl` and `attach` reach a live run: one JSON line in, and one out.
//!
//! It is named for the recording's file, not its path, so no path is too long. Its folder is its owner's alone.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt};

use super::{Handle, Input, Verdict, Watcher};
use crate::recording::Recording;
use crate::run::Command;

const LONGEST_REQUEST: u64 = 64 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

fn address(recording: &File) -> Result<PathBuf, String> {
    let owner = rustix::process::geteuid().as_raw();
    // Not TMPDIR, which differs between a service, a terminal and an SSH login.
    let folder = PathBuf::from(format!("/tmp/swarm-tui-{owner}"));
    let made = std::fs::DirBuilder::new().mode(0o700).create(&folder);
    let about = folder
        .symlink_metadata()
        .map_err(|error| format!("cannot create {}: {}", folder.display(), made.err().unwrap_or(error)))?;
    if !about.is_dir() || about.uid() != owner || about.mode() & 0o077 != 0 {
        return Err(format!("{} must be a folder that only you can open; remove it", folder.display()));
    }
    let file = recording.metadata().map_err(|error| error.to_string())?;
    Ok(folder.join(format!("{:x}-{:x}.sock", file.dev(), file.ino())))
}

pub(super) struct Listener {
    path: PathBuf,
    socket: UnixListener,
}

impl Listener {
    /// The caller holds the recording's lock, so any socket already there is a dead process's.
    pub fn bind(recording: &File) -> Result<Self, String> {
        let path = address(recording)?;
        let _ = std::fs::remove_file(&path);
        let bound = UnixListener::bind(&path).and_then(|socket| {
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600))?;
            socket.set_nonblocking(true).map(|()| socket)
        });
        Ok(Self { socket: bound.map_err(|error| format!("cannot listen on {}: {error}", path.display()))?, path })
    }

    pub fn serve(&self, handle: Handle) -> Result<(), String> {
        let socket =
            self.socket.try_clone().and_then(tokio::net::UnixListener::from_std).map_err(|error| error.to_string())?;
        tokio::spawn(async move {
            loop {
                match socket.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(attend(stream, handle.clone()))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// A command gets its verdict. `null` gets a byte after each write to the recording.
async fn attend(mut stream: tokio::net::UnixStream, handle: Handle) -> std::io::Result<()> {
    let mut line = String::new();
    tokio::io::BufReader::new((&mut stream).take(LONGEST_REQUEST)).read_line(&mut line).await?;
    let mut stream = stream.into_std()?;
    match serde_json::from_str(&line)? {
        // Its sender gave up while this process was suspended.
        Some(_) if stream.read(&mut [0]).is_ok_and(|length| length == 0) => {}
        Some(command) => {
            // Written by the session itself, so that the verdict is out before the process can end.
            let answer =
                move |verdict: Verdict| drop(stream.write_all(format!("{}\n", serde_json::json!(verdict)).as_bytes()));
            handle.send(Input::Command { command, from_afar: true, answer: Box::new(answer) });
        }
        None => handle
            .watch(Box::new(move || !stream.write(b"\n").is_err_and(|error| error.kind() != ErrorKind::WouldBlock))),
    }
    Ok(())
}

fn connect(recording: &Recording, request: Option<&Command>) -> Result<UnixStream, String> {
    let not_live = || {
        let way_on = if recording.begin().is_ok_and(|(state, _)| state.is_tapped()) { "replay" } else { "resume" };
        format!("{0} is not live; try `swarm-tui {way_on} {0}`", recording.path.display())
    };
    let path = address(recording.file().ok_or_else(not_live)?)?;
    // A run takes its lock a moment before it listens.
    for _ in 0..100 {
        match UnixStream::connect(&path) {
            Ok(mut stream) => {
                return writeln!(stream, "{}", serde_json::json!(request)).map(|()| stream).map_err(|_| not_live());
            }
            Err(_) if recording.is_live() => std::thread::sleep(Duration::from_millis(20)),
            Err(_) => return Err(not_live()),
        }
    }
    Err(format!("{} is live, but under another user or on another machine", recording.path.display()))
}

/// Returns once the command has been applied.
pub fn send(recording: &Recording, command: &Command) -> Verdict {
    let mut line = String::new();
    let stream = connect(recording, Some(command))?;
    let answered = stream.set_read_timeout(Some(PATIENCE)).and_then(|()| BufReader::new(stream).read_line(&mut line));
    answered.map_err(|error| format!("the run did not answer, and may be suspended: {error}"))?;
    serde_json::from_str(&line).unwrap_or_else(|_| Err("the run ended before it answered".to_owned()))
}

/// Follows a run in another process, on a thread of its own.
pub fn watch(recording: &Recording, mut watcher: Watcher) -> Result<(), String> {
    let mut stream = connect(recording, None)?;
    std::thread::spawn(move || while stream.read(&mut [0; 4096]).is_ok_and(|length| length > 0) && watcher() {});
    Ok(())
}
