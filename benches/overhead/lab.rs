//! A scratch home, and the cost of whole processes run in it.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

pub const BINARY: &str = env!("CARGO_BIN_EXE_swarm-tui");

#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
    pub mebibytes: f64,
}

impl std::fmt::Display for Cost {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "cpu {:7.3} s  wall {:7.3} s  {:4.0} MiB", self.cpu, self.wall, self.mebibytes)
    }
}

pub fn wait(mut child: Child, began: Instant) -> Cost {
    let used = child.wait4().unwrap();
    assert!(matches!(used.status.code(), Some(0 | 3)), "it ended with {}", used.status);
    Cost {
        cpu: (used.rusage.utime + used.rusage.stime).as_secs_f64(),
        wall: began.elapsed().as_secs_f64(),
        mebibytes: used.rusage.maxrss as f64 / 1048576.0,
    }
}

pub fn median(runs: usize, mut measure: impl FnMut() -> Cost) -> Cost {
    let mut costs: Vec<Cost> = (0..runs).map(|_| measure()).collect();
    costs.sort_by(|a, b| a.cpu.total_cmp(&b.cpu));
    costs[runs / 2]
}

/// The steps of a standard workload of this size.
pub fn steps(workload: &str, size: usize) -> String {
    match workload {
        "chain" => format!(
            "[{{ id: seed, value: \"'start'\", save: draft }}, {{ id: turn, agent: writer, prompt: '{{{{ draft }}}}', save: draft, next: [{{ if: visits.turn < {size}, to: turn }}] }}]"
        ),
        "fanout" => format!(
            "[{{ id: parts, each: range({size}) | list, agent: worker, prompt: 'item {{{{ item }}}}' }}, {{ id: whole, agent: writer, prompt: \"{{{{ parts | join('\\n') }}}}\" }}]"
        ),
        _ => "[{ id: draft, agent: writer, prompt: start }]".to_owned(),
    }
}

pub struct Lab(pub tempfile::TempDir);

impl Lab {
    /// A home whose `swarm.yaml` has these steps, and calls the mock at `url`.
    pub fn new(url: &str, protocol: &str, concurrency: usize, steps: &str) -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        let settings = lab.path(if cfg!(target_os = "macos") {
            "Library/Application Support/swarm-tui"
        } else {
            ".config/swarm-tui"
        });
        std::fs::create_dir_all(&settings).unwrap();
        std::fs::write(
            settings.join("config.toml"),
            format!("[providers.mock]\nprotocol = '{protocol}'\nbase_url = '{url}'\n"),
        )
        .unwrap();
        let agents = "{ writer: { system: Improve the draft. }, worker: { system: Describe the item. }, clerk: { tools: [board_write] } }";
        let limits = format!("{{ visits: 1000000, turns: 1000, tokens: 100000000000, concurrency: {concurrency} }}");
        std::fs::write(
            lab.path("swarm.yaml"),
            format!("model: mock/mock\nlimits: {limits}\nagents: {agents}\nsteps: {steps}\n"),
        )
        .unwrap();
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path()).env_clear().env("HOME", self.0.path());
        command.envs([("TERM", "xterm-256color"), ("PATH", "/usr/bin:/bin"), ("LANGSMITH_TRACING", "false")]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    pub fn measure(&self, program: impl AsRef<Path>, line: &str) -> Cost {
        let began = Instant::now();
        wait(self.command(program, line).spawn().unwrap(), began)
    }

    pub fn cli(&self, line: &str) -> Cost {
        self.measure(BINARY, line)
    }

    pub fn megabytes(&self, name: &str) -> f64 {
        self.path(name).metadata().unwrap().len() as f64 / 1e6
    }
}
