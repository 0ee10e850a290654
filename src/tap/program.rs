//! The tapped program: its environment, its output and its end.

use std::io::IsTerminal;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Command;

use super::Shared;
use crate::runtime::Handle;
use crate::tool::{Group, exit_code};

const LONGEST_LINE: u64 = 64 << 10;

pub(super) struct Program {
    pid: Option<Pid>,
    signalled: AtomicBool,
}

impl Program {
    /// Passes a signal on. False for a second one, which means that the person has stopped waiting.
    pub fn signal(&self, number: i32) -> bool {
        // A terminal sends its own Ctrl-C to the program too.
        let has_it = number == Signal::INT.as_raw() && std::io::stdin().is_terminal();
        let sent = has_it
            || self
                .pid
                .zip(Signal::from_named_raw(number))
                .is_some_and(|(pid, signal)| kill_process(pid, signal).is_ok());
        sent && !self.signalled.swap(true, Ordering::Relaxed)
    }
}

/// Refuses a program that does not exist before a recording is made for it.
pub(super) fn find(words: &[String]) -> Result<(), String> {
    let program = words.first().ok_or("there is no program to run")?;
    let on_path = || {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|folder| folder.join(program).is_file())
    };
    let exists = if program.contains('/') { Path::new(program).is_file() } else { on_path() };
    if exists { Ok(()) } else { Err(format!("cannot start `{program}`: there is no such program")) }
}

async fn capture(output: Option<impl AsyncRead + Unpin>, shared: &Shared, handle: &Handle) {
    let Some(output) = output else { return };
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    while (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
        let text = shared.ledger().secrets.blanked(&String::from_utf8_lossy(&line)).into_owned();
        handle.with_engine(move |engine, now| engine.print(now, text));
        line.clear();
    }
}

pub(super) fn start(
    words: &[String],
    variables: impl Iterator<Item = (&'static str, String)>,
    captures: bool,
    shared: Arc<Shared>,
    handle: Handle,
) -> Result<Program, String> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables).kill_on_drop(true);
    for name in ["NO_PROXY", "no_proxy"] {
        let others =
            ["NO_PROXY", "no_proxy"].iter().find_map(|either| std::env::var(name).or(std::env::var(either)).ok());
        command.env(
            name,
            others.filter(|others| !others.is_empty()).map_or("127.0.0.1".to_owned(), |others| {
                if others == "*" { others } else { format!("{others},127.0.0.1") }
            }),
        );
    }
    // Headless, it stays in this process group, or it could not read the terminal.
    let started = if captures {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).env("PYTHONUNBUFFERED", "1");
        Group::new().and_then(|group| Ok((group.spawn(&mut command)?, Some(group))))
    } else {
        command.spawn().map(|child| (child, None))
    };
    let (mut child, group) = started.map_err(|error| format!("cannot start `{}`: {error}", words[0]))?;
    let pid = child.id().and_then(|id| Pid::from_raw(id as i32));
    let (stdout, stderr, for_output) = (child.stdout.take(), child.stderr.take(), handle.clone());
    let output = tokio::spawn(async move {
        tokio::join!(capture(stdout, &shared, &for_output), capture(stderr, &shared, &for_output))
    });
    tokio::spawn(async move {
        let code = child.wait().await.map_or(1, exit_code);
        drop(group);
        let _ = tokio::time::timeout(Duration::from_secs(1), output).await;
        handle.with_engine(move |engine, now| engine.exit(now, code));
    });
    Ok(Program { pid, signalled: AtomicBool::new(false) })
}
