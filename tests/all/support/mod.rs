//! What the tests share: the engine on virtual time, random swarms, and the real binary beside a loopback server.

pub mod lab;
pub mod random;
pub mod request;
pub mod server;
pub mod sim;

use std::time::{Duration, Instant};

use serde_json::Value as Json;
use swarm_tui::run::{Reply, ToolCall};

pub const KEY: &str = "sk-test-0123456789abcdefghij";

/// A swarm whose agents each say who they are. `agents` is names, each with optional `{ settings }` after it.
pub fn swarm(agents: &[&str], rest: &str) -> String {
    let line = |agent: &&str| {
        let (name, settings) = agent.split_once(' ').unwrap_or((agent, ""));
        format!("  {name}: {{ system: I am {name}, {settings} }}\n")
    };
    format!("name: lab\nmodel: lab/big\nagents:\n{}{rest}\n", agents.iter().map(line).collect::<String>())
}

pub const REVIEW_LOOP: &str = r#"steps:
  - { id: draft, agent: writer, prompt: "Write. {% if review is defined %}{{ review.why }}{% endif %}" }  # the first
  - id: review
    agent: reviewer
    prompt: "{{ draft }}"
    output: { passed: boolean, why: string }
    next: [{ if: review.passed, to: end }, { to: draft }]
result: "{{ draft }}""#;

pub fn says(text: &str) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

pub fn calls(tools: &[(&str, Json)]) -> Reply {
    let call = |(name, input): &(&str, Json)| ToolCall {
        name: (*name).to_owned(),
        input: input.clone().into(),
        ..ToolCall::default()
    };
    Reply { tools: tools.iter().map(call).collect(), ..Reply::default() }
}

/// The reviewer of [`REVIEW_LOOP`] passes its `passes_at`th draft, and every other agent counts its calls.
pub fn reviews(request: &request::Request, passes_at: usize) -> Reply {
    match request.agent.as_str() {
        "reviewer" => says(&format!(r#"{{"passed": {}, "why": "vague"}}"#, request.nth >= passes_at)),
        agent => says(&format!("{agent}-{}", request.nth)),
    }
}

/// Waits for another process. The patience is only there so that a failure ends.
pub fn until(what: impl Fn() -> String, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting: {}", what());
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The same cases on every run, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` asks for others.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |asked| asked.parse().unwrap());
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(2027, |asked| asked.parse().unwrap());
    let rng_seed = proptest::test_runner::RngSeed::Fixed(seed);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Default::default()
    }
}
