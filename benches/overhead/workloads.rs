//! Headless runs: beside the peers, at ten times the size, in each protocol, on disk, and through the tap.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::lab::{BINARY, Cost, Lab, median, steps};
use crate::mock;

/// Each with its calls, and the deltas in each call.
pub const WORKLOADS: [(&str, usize, usize); 3] = [("chain", 1000, 20), ("fanout", 1000, 200), ("stream", 1, 100_000)];

fn ours(workload: &str, size: usize, url: &str, protocol: &str) -> Cost {
    let lab = Lab::new(url, protocol, 64, &steps(workload, size));
    median(5, || lab.cli("run swarm.yaml"))
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn beside(peers: &[(&str, PathBuf, String)], runs: usize) {
    for (workload, size, deltas) in WORKLOADS {
        let url = mock::url(deltas, 0, "english");
        let own = ours(workload, size, &url, "chat");
        println!("{workload:7} swarm-tui {own}");
        for (name, program, script) in peers {
            let theirs = median(runs, || {
                Lab::new(&url, "chat", 1, "[]").measure(program, &format!("{script} {url} {workload} {size}"))
            });
            println!("{workload:7} {name:9} {theirs}  ours/theirs {:.3}", own.cpu / theirs.cpu);
        }
    }
}

pub fn peers() {
    let mut build = Command::new(env!("CARGO"));
    assert!(
        build
            .args(["build", "-q", "--release", "--examples", "--target-dir"])
            .arg(in_project("target/peers"))
            .current_dir(in_project("benches/peers"))
            .status()
            .unwrap()
            .success()
    );
    beside(
        &["floor", "rig"].map(|name| (name, in_project("target/peers/release/examples").join(name), String::new())),
        5,
    );
}

/// `PYTHON` names one that has LangGraph already.
pub fn langgraph() {
    let python = std::env::var_os("PYTHON").map(PathBuf::from).unwrap_or_else(|| {
        let home = in_project("target/peers/python");
        assert!(Command::new("python3").args(["-m", "venv"]).arg(&home).status().unwrap().success());
        let wanted = ["langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0", "langchain-openai==1.8.11"];
        assert!(Command::new(home.join("bin/pip")).args(["install", "-q"]).args(wanted).status().unwrap().success());
        home.join("bin/python")
    });
    beside(
        &[(
            "langgraph",
            python,
            shlex::try_quote(&in_project("benches/peers/langgraph_peer.py").to_string_lossy()).unwrap().into(),
        )],
        1,
    );
}

pub fn scale() {
    for (workload, size, deltas) in WORKLOADS {
        let (more_calls, more_deltas) = if size == 1 { (size, deltas * 10) } else { (size * 10, deltas) };
        let (one, ten) = (
            ours(workload, size, &mock::url(deltas, 0, "english"), "chat"),
            ours(workload, more_calls, &mock::url(more_deltas, 0, "english"), "chat"),
        );
        println!(
            "{workload:7} x10 {ten}  {:.1}x the CPU, {:.1}x the memory",
            ten.cpu / one.cpu,
            ten.mebibytes / one.mebibytes
        );
    }
    println!("one call, start to end  {}", ours("stream", 1, &mock::url(1, 0, "english"), "chat"));
}

pub fn protocols() {
    for protocol in ["chat", "anthropic", "responses"] {
        for (workload, size, deltas) in WORKLOADS {
            println!(
                "{workload:7} {protocol:9} in Chinese  {}",
                ours(workload, size, &mock::url(deltas, 0, "chinese"), protocol)
            );
        }
    }
}

pub fn disk() {
    let document = "{ id: doc, value: \"range(4000) | map('string') | join(' is a line of the text\\\\n')\" }";
    let turn = "{ id: turn, agent: writer, prompt: '{{ visits.turn }} {{ doc }}', next: [{ if: visits.turn < 1000, to: turn }] }";
    let cases = [
        ("1,000 steps beside 100 KB", "english", format!("[{document}, {turn}]")),
        ("a 500-turn tool loop", "tools", "[{ id: job, agent: clerk, prompt: go }]".to_owned()),
    ];
    for (name, words, steps) in cases {
        let lab = Lab::new(&mock::url(20, 0, words), "chat", 1, &steps);
        println!("{name:26} {}  {:.2} MB on disk", lab.cli("run swarm.yaml --record run"), lab.megabytes("run"));
        println!("{:26} {}", "  its show --calls", lab.cli("show run --calls"));
    }
}

/// Milliseconds to the first byte of a reply, on a kept connection.
fn first_byte(stream: &mut std::net::TcpStream, path: &str, number: usize) -> f64 {
    let body = format!(r#"{{"model":"m","stream":true,"messages":[{{"role":"user","content":"request {number}"}}]}}"#);
    let (began, mut bytes) = (Instant::now(), vec![0; 1 << 16]);
    stream
        .write_all(
            format!(
                "POST /{path}/chat/completions HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .as_bytes(),
        )
        .unwrap();
    let (mut reply, mut took) = (Vec::new(), None);
    while !reply.ends_with(b"\r\n0\r\n\r\n") {
        let length = stream.read(&mut bytes).unwrap();
        assert!(length > 0, "the stream broke");
        reply.extend(&bytes[..length]);
        took = took.or(memchr::memmem::find(&reply, b"data:").map(|_| began.elapsed()));
    }
    took.unwrap().as_secs_f64() * 1000.0
}

fn client(url: &str) -> (std::net::TcpStream, String) {
    let (host, path) = url.trim().trim_start_matches("http://").split_once('/').unwrap();
    (std::net::TcpStream::connect(host).unwrap(), path.to_owned())
}

pub fn tap() {
    let (quick, slow) = (mock::url(20, 0, "english"), mock::url(30, 100, "english"));
    for (upstream, at_once, apart_ms) in [(&quick, 1, 0), (&slow, 500, 2), (&slow, 500, 0)] {
        let (lab, began) = (Lab::new(upstream, "chat", 1, "[]"), Instant::now());
        let program =
            "tap -- sh -c 'echo $OPENAI_BASE_URL > new; mv new address; until [ -e end ]; do sleep 0.2; done'";
        let tap = lab.command(BINARY, program).env("OPENAI_BASE_URL", upstream).spawn().unwrap();
        while !lab.path("address").exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        let through = std::fs::read_to_string(lab.path("address")).unwrap();
        let typical = |url: &str| {
            let series = |_| {
                std::thread::sleep(Duration::from_millis(apart_ms));
                let (mut stream, path) = client(url);
                std::thread::spawn(move || {
                    (0..if at_once == 1 { 1000 } else { 1 })
                        .map(|number| first_byte(&mut stream, &path, number))
                        .collect::<Vec<_>>()
                })
            };
            let mut times: Vec<f64> = (0..at_once)
                .map(series)
                .collect::<Vec<_>>()
                .into_iter()
                .flat_map(|thread| thread.join().unwrap())
                .collect();
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        };
        let (direct, tapped) = (typical(upstream), typical(&through));
        std::fs::write(lab.path("end"), "").unwrap();
        println!(
            "{at_once:3} at once, started {apart_ms} ms apart: first byte {direct:.3} ms direct, {tapped:.3} ms tapped  {}",
            crate::lab::wait(tap, began)
        );
    }
}
