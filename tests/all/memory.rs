//! What a recording takes in memory once it is open, counted in bytes allocated, which no clock or machine changes.

use std::time::Duration;

use serde_json::json;
use swarm_tui::recording::{Recording, Timeline};
use swarm_tui::run::Reply;

use crate::support::request::Request;
use crate::support::sim::Sim;
use crate::support::{calls, says, swarm};

/// Replies of one word leave a recording at its smallest beside the state that it folds into.
fn briefly(request: &Request) -> Reply {
    match request.agent.as_str() {
        "clerk" if request.results.len() < 5 => calls(&[("board_write", json!({ "key": "k", "value": request.nth }))]),
        _ => says("yes"),
    }
}

#[test]
fn an_open_recording_takes_under_twice_its_size() {
    let ask = |id: &str, agent: &str| format!("{{ id: {id}, agent: {agent}, prompt: '{id} {{{{ item }}}}' }}");
    let (a, b) = (ask("a", "one"), ask("b", "two"));
    for step in [
        "{ id: turn, agent: one, prompt: go, next: [{ if: visits.turn < 600, to: turn }] }".to_owned(),
        "{ id: all, each: range(600) | list, agent: one, prompt: '{{ item }}' }".to_owned(),
        "{ id: all, each: range(100) | list, agent: clerk, prompt: '{{ item }}' }".to_owned(),
        format!("{{ id: all, each: range(300) | list, steps: [{a}, {b}] }}"),
        format!("{{ id: all, each: range(300) | list, parallel: [{a}, {b}] }}"),
    ] {
        let text = swarm(
            &["one", "two", "clerk tools: [board_write]"],
            &format!("limits: {{ visits: 600, cost: 99 }}\nsteps: [{step}]"),
        );
        let sim = Sim::run(&text, briefly);
        assert!(sim.state().is_finished(), "{}", sim.why());
        let bytes = sim.recording().into_bytes().leak();
        let mut timeline = Timeline::open(Recording::bundled("run", bytes)).unwrap();
        let used = allocation_counter::measure(|| while timeline.catch_up(Duration::MAX).unwrap() {});
        let times = used.bytes_current as f64 / bytes.len() as f64;
        assert!(timeline.head == *sim.state() && times < 1.5, "{times:.2} times the file for {step}");
    }
}
