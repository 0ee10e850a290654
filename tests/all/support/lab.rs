//! The real binary in a scratch home of its own, with every provider pointed at a loopback server.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value as Json;

use super::KEY;
use super::server::Server;

pub const BINARY: &str = env!("CARGO_BIN_EXE_swarm-tui");

pub struct Lab {
    pub home: tempfile::TempDir,
    pub server: Server,
    pub env: Vec<(&'static str, String)>,
}

pub struct Output {
    pub out: String,
    pub err: String,
}

/// Killed when dropped, so that a failed test leaves nothing running.
pub struct Process(pub Option<Child>);

impl Process {
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    /// Its output, and its exit code unless a signal ended it.
    pub fn end(mut self) -> (Output, Option<i32>) {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        (
            Output { out: String::from_utf8(output.stdout).unwrap(), err: String::from_utf8(output.stderr).unwrap() },
            output.status.code(),
        )
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        let (output, got) = self.end();
        assert_eq!(got, Some(code), "{}", output.err);
        output
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop((child.kill(), child.wait())));
    }
}

impl Lab {
    pub fn new() -> Self {
        let (home, server) = (tempfile::tempdir().unwrap(), Server::start());
        let mut env = vec![
            ("HOME", home.path().display().to_string()),
            ("PATH", std::env::var("PATH").unwrap()),
            ("TERM", "xterm-256color".into()),
        ];
        env.extend([("ANTHROPIC_BASE_URL", server.url.clone()), ("OPENAI_BASE_URL", format!("{}/v1", server.url))]);
        env.extend(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"].map(|name| (name, KEY.to_owned())));
        let lab = Self { home, server, env };
        lab.configure("config.toml", &super::sim::CONFIG.replace("http://127.0.0.1:9", &lab.server.url));
        std::fs::create_dir(lab.path("")).unwrap();
        lab
    }

    pub fn configure(&self, name: &str, text: &str) {
        let folder = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
        let path = self.home.path().join(folder).join("swarm-tui").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("my work 工作").join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap())
            .and_then(|()| std::fs::write(self.path(name), bytes))
            .unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn program(&self, program: &str, arguments: &[&str]) -> Process {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.path("")).env_clear().envs(self.env.clone());
        Process(Some(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// `line` is split as a shell would.
    pub fn spawn(&self, line: &str) -> Process {
        self.program(BINARY, &shlex::split(line).unwrap().iter().map(String::as_str).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn cli(&self, line: &str, code: i32) -> Output {
        self.spawn(line).exits(code)
    }

    /// Starts a swarm, recorded in `run.jsonl`.
    pub fn start(&self, swarm: &str, options: &str) -> Process {
        self.write("swarm.yaml", swarm);
        self.spawn(&format!("run swarm.yaml --record run.jsonl {options}"))
    }

    #[track_caller]
    pub fn run(&self, swarm: &str, options: &str, code: i32) -> Output {
        self.start(swarm, options).exits(code)
    }

    /// Null until the recording can be read.
    pub fn show(&self, run: &str) -> Json {
        serde_json::from_str(&self.spawn(&format!("show {run} --json")).end().0.out).unwrap_or_default()
    }

    pub fn until_status(&self, status: &str) {
        super::until(|| self.show("run.jsonl").to_string(), || self.show("run.jsonl")["status"] == status);
    }
}
