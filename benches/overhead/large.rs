//! Reading a recording of 100,000 calls, and listing 1,000 recordings.

use std::time::Instant;

use swarm_tui::recording::{Recording, Timeline};

use crate::lab::{Lab, median, steps};
use crate::{mock, screen};

pub fn recording(workload: &str) {
    // One request could not hold all of the fan-out's replies, so its last step goes.
    let (deltas, steps) = match workload {
   "chain" => (20, steps(workload, 100_000)),
   _ => (200, "[{ id: parts, each: range(100000) | list, agent: worker, prompt: 'item {{ item }}' }, { id: count, value: parts | length }]".to_owned()),
 };
    let lab = Lab::new(&mock::url(deltas, 0, "english"), "chat", 64, &steps);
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
    let mut terminal = screen::Terminal::open(&lab, "replay run");
    let first = terminal.until("Agents");
    terminal.types("\x1b[F");
    let whole = first + terminal.until("end ·");
    terminal.types("/99999\r");
    let found = terminal.until("match 1");
    println!("  replay: first frame {first:.0} ms, whole {whole:.0} ms, search {found:.0} ms  {}", terminal.quit());
    let timeline = Timeline::whole(Recording::open(&lab.path("run")).unwrap()).unwrap();
    let seek = |_| {
        let began = Instant::now();
        std::hint::black_box(timeline.at_event(fastrand::u32(..timeline.head.now.event)));
        began.elapsed()
    };
    println!("  the slowest of 300 seeks {:.1?}", (0..300).map(seek).max().unwrap());
    screen::each_view(&mut screen::replay(&lab), "  ");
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
