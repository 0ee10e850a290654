//! Every figure in `docs/performance.md`: `cargo bench`, or `cargo bench -- SECTION…` for some of them.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod lab;
mod large;
mod mock;
mod screen;
mod workloads;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const SECTIONS: [(&str, fn()); 12] = [
    ("peers", workloads::peers),
    ("langgraph", workloads::langgraph),
    ("scale", workloads::scale),
    ("protocols", workloads::protocols),
    ("disk", workloads::disk),
    ("tap", workloads::tap),
    ("large-chain", || large::recording("chain")),
    ("large-fanout", || large::recording("fanout")),
    ("large-shapes", large::shapes),
    ("runs", large::many_runs),
    ("screen", screen::in_a_terminal),
    ("frames", screen::frames),
];

fn main() {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let mut asked: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    match asked.as_slice() {
        [only] if only == "mock" => return mock::run(),
        [only] => {
            println!("\n== {only}");
            return SECTIONS.iter().find(|(name, _)| name == only).expect("no such section").1();
        }
        [] => asked = SECTIONS.map(|(name, _)| name.to_owned()).into(),
        _ => {}
    }
    // A process for each, so that one section's memory is not counted in the next.
    for name in asked {
        assert!(std::process::Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success());
    }
}
