//! Large recordings: the memory that they take, counted in bytes allocated so that no machine changes it, and reading ahead.

use std::time::Duration;

use serde_json::json;
use swarm_tui::recording::{Recording, Timeline};
use swarm_tui::run::Reply;
use swarm_tui::swarm::Value;

use crate::support::request::Request;
use crate::support::sim::{Sim, fold};
use crate::support::{calls, says, swarm};

/// Replies of one word leave a recording at its smallest beside the state that it folds into.
fn briefly(request: &Request) -> Reply {
    match request.agent.as_str() {
        "clerk" if request.results.len() < 5 => calls(&[("board_write", json!({ "key": "k", "value": request.nth }))]),
        "judge" => says(r#"{"passed":false,"faults":["no source"]}"#),
        _ => says("yes"),
    }
}

#[test]
fn an_open_recording_takes_little_more_than_its_size() {
    let ask = |id: &str, agent: &str| format!("{{ id: {id}, agent: {agent}, prompt: '{id} {{{{ item }}}}' }}");
    let (a, b) = (ask("a", "one"), ask("b", "two"));
    for step in [
        "{ id: turn, agent: one, prompt: go, next: [{ if: visits.turn < 600, to: turn }] }".to_owned(),
        "{ id: all, each: range(600) | list, agent: one, prompt: '{{ item }}' }".to_owned(),
        "{ id: all, each: range(600) | list, agent: judge, prompt: '{{ item }}' }".to_owned(),
        "{ id: all, each: range(100) | list, agent: clerk, prompt: '{{ item }}' }".to_owned(),
        format!("{{ id: all, each: range(300) | list, steps: [{a}, {b}] }}"),
        format!("{{ id: all, each: range(300) | list, parallel: [{a}, {b}] }}"),
    ] {
        let text = swarm(
            &["one", "two", "clerk tools: [board_write]", "judge output: { passed: boolean, faults: [string] }"],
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

#[test]
fn a_recording_that_is_read_ahead_gives_the_same_states_and_the_same_errors() {
    let step = "limits: { cost: 99 }\nsteps: [{ id: all, each: range(400) | list, agent: one, prompt: '{{ item }}' }]";
    let sim = Sim::run(&swarm(&["one"], step), |request| {
        says(&format!("第{}条 ", request.nth).repeat(if request.nth == 300 { 30_000 } else { 400 }))
    });
    let text = sim.recording();
    let open = |text: &str| Timeline::whole(Recording::bundled("run", text.as_bytes().to_vec().leak()));
    let timeline = open(&text).unwrap();
    assert!(text.len() > 1 << 20 && timeline.head == *sim.state());
    for event in [1, 900, sim.records.len() - 3] {
        assert!(timeline.at_event(event as u32).state == fold(&sim.header, &sim.records[..event]), "at event {event}");
    }
    let long_line = text.find(&"第300条 ".repeat(9)).unwrap();
    let torn = open(&text[..text.floor_char_boundary(long_line + 200_000)]).unwrap();
    assert_eq!(torn.head.calls.iter().filter(|(_, call)| call.reply.is_some()).count(), 299);
    for (line, damaged) in [(1500, "{"), (1700, r#"{"t":0,"e":{"released":{"task":9999}}}"#)] {
        let mut lines: Vec<&str> = text.lines().collect();
        lines[line - 1] = damaged;
        let error = open(&lines.join("\n")).err().unwrap();
        assert!(error.starts_with(&format!("run:{line}:")), "{error}");
    }
}

#[test]
fn the_items_of_an_each_are_not_a_second_copy_of_their_list() {
    let steps = "steps: [{ id: rows, value: range(99) | batch(3) | list }, { id: all, each: rows, fail: held }]";
    let sim = Sim::run(&swarm(&["one"], steps), briefly);
    let state = fold(&sim.header, &sim.records);
    let value = |key| state.versions.iter().find(|(_, version)| version.key == key).unwrap().1.value.clone();
    let (first, item) = (value("rows").get_item_by_index(0).unwrap(), value("item"));
    let place = |list: &Value| list.downcast_object_ref::<Vec<Value>>().unwrap().as_ptr();
    assert_eq!(place(&first), place(&item));
}

#[test]
fn snapshots_share_a_text_of_many_pieces() {
    let sim =
        Sim::new(&swarm(&["one"], "steps: [{ id: ask, agent: one, prompt: go }]"), |_| (1000, Ok(says("")))).begin();
    let prompt = json!({ "t": 0, "e": { "prompted": { "task": 1, "text": vec![[0, 0, 1]; 20_000] } } });
    let mut state = sim.state().clone();
    let record = serde_json::from_value(prompt).unwrap();
    let mut snapshots = Vec::new();
    let used = allocation_counter::measure(|| {
        for _ in 0..10 {
            state.apply(&record).unwrap();
            snapshots.push(state.clone());
        }
    });
    assert!(used.bytes_current < 10 * 20_000 * 16, "{used:?}");
}

#[test]
fn a_seek_does_not_plan_a_huge_each_again() {
    let steps = "steps: [{ id: all, each: range(40000) | list, agent: one, prompt: go }]";
    let sim = Sim::new(&swarm(&["one"], steps), |_| (1000, Ok(says("")))).begin();
    let timeline = Timeline::whole(Recording::bundled("run", sim.recording().into_bytes().leak())).unwrap();
    let used = allocation_counter::measure(|| assert_eq!(timeline.at_event(9).state.now.event, 9));
    assert!(used.bytes_max < 500_000, "{used:?}");
}
