//! Reading a recording of 100,000 calls, and listing 1,000 recordings.

use std::time::{Duration, Instant};

use swarm_tui::recording::{Recording, Timeline};

use crate::lab::{Lab, median, steps};
use crate::{mock, screen};

/// Of seeks all through a run, and to each event at its ends, where a fan-out has its largest.
fn slowest_seek(lab: &Lab) -> Duration {
    let timeline = Timeline::whole(Recording::open(&lab.path("run")).unwrap()).unwrap();
    let seek = |event| {
        let began = Instant::now();
        std::hint::black_box(timeline.at_event(event));
        began.elapsed()
    };
    let last = timeline.head.now.event;
    (0..last).step_by(450).chain(0..12).chain(last - 12..last).map(seek).max().unwrap()
}

/// The screen at the end of a lab's run, with the milliseconds to its first frame and to that end.
fn opened(lab: &Lab) -> (screen::Terminal, f64, f64) {
    let mut terminal = screen::Terminal::open(lab, "replay run");
    let first = terminal.until("Agents");
    terminal.types("\x1b[F");
    let whole = first + terminal.until("finished");
    (terminal, first, whole)
}

fn replay(lab: &Lab) {
    let (terminal, first, whole) = opened(lab);
    let memory = terminal.quit().mebibytes;
    let times = memory * 1.048576 / lab.megabytes("run");
    println!("  replay: first frame {first:.0} ms, whole {whole:.0} ms, {memory:.0} MiB, {times:.2}x the file");
}

pub fn recording(workload: &str) {
    let lab = Lab::new(&mock::url(20, 0, "varied"), "chat", 64, &steps(workload, 100_000));
    println!("{workload}: recorded in {}, {:.0} MB", lab.cli("run swarm.yaml --record run"), lab.megabytes("run"));
    let middle = if workload == "chain" { "turn#50000" } else { "parts[50000]" };
    let fork = format!("fork run --at {middle} -x pause");
    for line in [
        "why run",
        "show run --json",
        "show run --calls",
        "show run",
        "show run --html",
        &fork,
        "diff run last",
        "resume last -x stop",
        "ctl run print 1",
    ] {
        println!("  {line:38} {}", lab.cli(line));
    }
    replay(&lab);
    let (mut terminal, ..) = opened(&lab);
    terminal.types("/99999\r");
    let found = terminal.until("match 1");
    println!("  replay and a search: {found:.0} ms  {}", terminal.quit());
    println!("  the slowest seek {:.1?}", slowest_seek(&lab));
    screen::each_view(&mut screen::replay(&lab), "  ");
}

/// Runs of 100,000 calls in other shapes. A reply of one word leaves the file at its smallest beside the state.
pub fn shapes() {
    let ask = |id: &str, agent: &str| format!("{{ id: {id}, agent: {agent}, prompt: '{id} {{{{ item }}}}' }}");
    let (a, b) = (ask("a", "writer"), ask("b", "worker"));
    let each = |count: usize, rest: &str| {
        format!("[{{ id: all, each: range({count}) | list, {rest} }}, {{ id: count, value: all | length }}]")
    };
    let item = |agent: &str| format!("agent: {agent}, prompt: 'item {{{{ item }}}}'");
    let rows: Vec<String> = (0..100_000).map(|id| format!(r#"{{"id":{id},"name":"第{id}行"}}"#)).collect();
    let mut labs = Vec::new();
    for (name, deltas, words, protocol, steps) in [
        ("chain, one word", 1, "varied", "chat", steps("chain", 100_000)),
        ("fan-out, one word", 1, "varied", "chat", steps("fanout", 100_000)),
        ("fan-out, one repeated text", 20, "english", "chat", steps("fanout", 100_000)),
        ("fan-out, 400 Chinese characters", 200, "chinese", "anthropic", each(100_000, &item("worker"))),
        (
            "fan-out, checked JSON",
            1,
            "json",
            "responses",
            each(100_000, &(item("worker") + ", output: { passed: boolean, faults: [string] }")),
        ),
        (
            "fan-out over a list of maps, one word",
            1,
            "varied",
            "chat",
            format!(
                "[{{ id: all, each: rows, {} }}]\ninputs: {{ rows: {{ type: [{{ id: integer, name: string }}] }} }}",
                item("worker")
            ),
        ),
        ("flows of two steps, one word", 1, "varied", "chat", each(50_000, &format!("steps: [{a}, {b}]"))),
        ("pairs of branches, one word", 1, "varied", "chat", each(50_000, &format!("parallel: [{a}, {b}]"))),
        ("tool loops of 500 turns", 5, "tools", "chat", each(200, &item("clerk"))),
    ] {
        let lab = Lab::new(&mock::url(deltas, 0, words), protocol, 64, &steps);
        std::fs::write(lab.path("rows"), format!("[{}]", rows.join(","))).unwrap();
        let input = if steps.contains("inputs") { "-i rows=@rows" } else { "" };
        let (recorded, megabytes) = (lab.cli(&format!("run swarm.yaml --record run {input}")), lab.megabytes("run"));
        println!("{name:38} recorded in {recorded}, {megabytes:.0} MB");
        replay(&lab);
        labs.push((name, lab));
    }
    // Last, since a child's peak memory counts its parent's.
    for (name, lab) in labs {
        println!("{name:38} the slowest seek {:.1?}", slowest_seek(&lab));
    }
}

pub fn many_runs() {
    let lab = Lab::new(&mock::url(1, 0, "english"), "chat", 1, &steps("stream", 1));
    for _ in 0..1000 {
        lab.cli("run swarm.yaml");
    }
    for line in ["runs", "check swarm.yaml", "show last"] {
        println!("{line:17} {}", median(5, || lab.cli(line)));
    }
    let mut launcher = screen::Terminal::open(&lab, "");
    println!("the launcher      {:.0} ms", launcher.until("Bundled"));
    launcher.quit();
}
