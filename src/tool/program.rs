//! Runs a program in a process group of its own, which cannot outlive the call or this process.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::Toolbox;
use crate::run::{JobResult, Launch};
use crate::text;

/// The most that a program may write to each of its outputs.
const LARGEST_OUTPUT: usize = 8 << 20;

/// A process group that is killed when this is dropped.
///
/// Its leader is a shell that waits on a pipe from this process and then kills the group. The pipe closes however
/// this process ends, so even `kill -9` leaves nothing behind.
pub struct Group(Child);

impl Group {
    pub fn new() -> std::io::Result<Self> {
        let mut leader = Command::new("/bin/sh");
        leader.args(["-c", "trap '' INT TERM HUP; read _; kill -s KILL 0"]).env_clear().process_group(0);
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    pub fn spawn(&self, command: &mut Command) -> std::io::Result<Child> {
        command.process_group(self.0.id().unwrap_or_default() as i32).kill_on_drop(true).spawn()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
            // It fails only when the group has already gone.
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}

async fn gather(output: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) -> Result<(), String> {
    let Some(mut output) = output else { return Ok(()) };
    while output.read_buf(bytes).await.map_err(|error| error.to_string())? > 0 {
        if bytes.len() > LARGEST_OUTPUT {
            return Err(format!("its output passed the limit of {} MiB", LARGEST_OUTPUT >> 20));
        }
    }
    Ok(())
}

impl Toolbox {
    /// Starts a program in the working folder, with all three streams piped and no provider key but those in `keys`.
    pub(super) fn spawn(&self, words: &[String], keys: &[String]) -> Result<(Group, Child), String> {
        let (program, arguments) = words.split_first().ok_or("there is no program to run")?;
        let mut command = Command::new(if program.contains('/') { self.folder.join(program) } else { program.into() });
        command
            .args(arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for (name, _) in self.env.inherited().filter(|(name, value)| self.secrets.guards(name, value)) {
            command.env_remove(name);
        }
        command.envs(keys.iter().filter_map(|name| Some((name, self.env.get(name)?))));
        let started = Group::new().and_then(|group| Ok((group.spawn(&mut command)?, group)));
        started.map(|(child, group)| (group, child)).map_err(|error| format!("cannot start `{program}`: {error}"))
    }

    pub(super) async fn run(&self, launch: &Launch) -> JobResult {
        let (group, mut child) = match self.spawn(&launch.words, &launch.env) {
            Ok(started) => started,
            Err(why) => return JobResult::Failed(why),
        };
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut out, mut err, mut status) = (Vec::new(), Vec::new(), None);
        let talk = async {
            let feed = async {
                if let Some((mut stdin, text)) = stdin.zip(launch.stdin.as_ref()) {
                    // A program need not read all that it is given.
                    let _ = stdin.write_all(text.as_bytes()).await;
                }
                Ok(())
            };
            tokio::try_join!(feed, gather(stdout, &mut out), gather(stderr, &mut err)).map(drop)
        };
        let wait = async {
            let waited = tokio::time::timeout(Duration::from_millis(launch.timeout_ms), child.wait()).await;
            status = waited.ok().and_then(Result::ok);
            // What it left running would hold its outputs open. One that left the group is not waited for.
            drop(group);
            status.ok_or_else(|| format!("it passed its timeout of {}", text::span(launch.timeout_ms)))
        };
        let ended = {
            let (mut talk, mut wait) = (std::pin::pin!(talk), std::pin::pin!(wait));
            tokio::select! {
                talked = &mut talk => match talked { Ok(()) => wait.await, Err(why) => Err(why) },
                waited = &mut wait => tokio::time::timeout(Duration::from_secs(1), talk).await.unwrap_or(Ok(())).and(waited),
            }
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        ended.map_or_else(JobResult::Cut, |status| JobResult::Exited {
            code: exit_code(status),
            stdout: text(&out),
            stderr: text(&err),
        })
    }
}

/// A program's exit code, or as shells have it 128 plus the signal that ended it.
pub fn exit_code(status: std::process::ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + std::os::unix::process::ExitStatusExt::signal(&status).unwrap_or_default())
}
