//! The engine on virtual time: steps, limits, steering and findings.

use serde_json::json;
use swarm_tui::run::{Fault, FaultKind, Reply, Status, Stop};
use swarm_tui::swarm::Sources;

use crate::support::request::Request;
use crate::support::sim::{Answer, Sim};
use crate::support::{REVIEW_LOOP, calls, reviews, says, swarm};

const ONE: &str = "steps: [{ id: only, agent: solo, prompt: go }]";

fn review_loop(passes_at: usize) -> Sim {
    Sim::new(&swarm(&["writer", "reviewer"], REVIEW_LOOP), move |request| (1000, Ok(reviews(request, passes_at))))
}

/// Takes as many milliseconds as its prompt says, and repeats it.
fn timed(request: &Request) -> Answer {
    (request.prompt().parse().unwrap_or(1000), Ok(says(request.prompt())))
}

fn fault(kind: FaultKind, retry_after_ms: Option<u64>) -> Answer {
    (10, Err(Fault { kind, message: "planned".into(), retry_after_ms }))
}

#[test]
fn a_branch_never_waits_for_an_unrelated_one() {
    let chain = |name: &str, times: &[u64]| json!({ "id": name, "steps": times.iter().enumerate().map(|(n, ms)| json!({ "id": format!("{name}{n}"), "agent": "solo", "prompt": ms })).collect::<Vec<_>>() });
    let steps =
        json!([{ "id": "both", "parallel": [chain("a", &[1000, 100, 1000]), chain("b", &[100, 1000, 100, 100])] }]);
    let sim = Sim::new(&swarm(&["solo"], &format!("steps: {steps}")), timed).go();
    assert_eq!((sim.now, sim.result()), (2100, json!({ "a": "1000", "b": "100" })));
}

#[test]
fn a_plan_runs_in_order_and_skips_the_dependants_of_a_skipped_item() {
    let steps = "steps:
  - { id: plan, value: [{ id: c, needs: [b] }, { id: b, needs: [a] }, { id: a, needs: [] }, { id: d, needs: [a] }] }
  - { id: work, each: plan, after: item.needs, on_error: skip, agent: solo, prompt: '{{ item.id }}{{ upstream }}' }";
    let model = |request: &Request| {
        if request.prompt().starts_with('b') { fault(FaultKind::Rejected, None) } else { timed(request) }
    };
    let sim = Sim::new(&swarm(&["solo"], steps), model).go();
    assert_eq!(sim.result(), json!([null, null, "a{}", r#"d{"a":"a{}"}"#]));
    assert!(sim.findings().contains_key("skipped"));
    let ring = Sim::new(&swarm(&["solo"], &steps.replace("a, needs: []", "a, needs: [c]")), timed).go();
    assert!(ring.why().contains("wait for each other: c, b, a") && ring.requests.is_empty(), "{}", ring.why());
}

#[test]
fn a_failed_item_gives_up_its_place_and_takes_one_again() {
    let steps = "steps: [{ id: all, each: [1, 2, 3, 4], concurrency: 1, agent: solo, prompt: '{{ item }}00' }]";
    let mut sim = Sim::new(&swarm(&["solo"], steps), |request| {
        if request.nth <= 2 { fault(FaultKind::Rejected, None) } else { timed(request) }
    })
    .go();
    assert_eq!(sim.requests.len(), 4);
    assert!(sim.command("retry").unwrap_err().contains("all[0], all[1]"));
    sim.steer(&["retry *"]);
    assert_eq!(sim.sent_at[5] - sim.sent_at[4], 100);
    assert_eq!(sim.result(), json!(["100", "200", "300", "400"]));
}

#[test]
fn the_cost_cap_reserves_before_it_spends() {
    let steps = "limits: { cost: 3.5 }\nsteps: [{ id: all, each: range(9) | list, agent: solo, prompt: '{{ item }}' }]";
    let mut sim = Sim::run(&swarm(&["solo max_tokens: 10, model: lab/dear"], steps), |_| says("ok"));
    assert_eq!((sim.requests.len(), sim.state().total.usd, sim.state().status(true)), (3, 3.0, Status::Held));
    assert!(sim.recording().contains("80%"));
    sim.steer(&["limit cost 9"]);
    assert_eq!(sim.result().as_array().unwrap().len(), 9);
}

#[test]
fn a_sub_swarm_sees_only_its_inputs_and_narrows_the_limits() {
    let mut sources = Sources::single(&swarm(
        &["solo"],
        "steps: [{ id: all, each: [a, b], swarm: in/ner.yaml, with: { item: '<{{ item }}>' } }]",
    ));
    let inner = swarm(
        &["solo"],
        "inputs: { item: {} }\nlimits: { visits: 2 }\nsteps: [{ id: all, agent: solo, prompt: '{{ item }}', next: [{ if: visits.all < 3, to: all }] }]",
    );
    sources.files.insert("in/ner.yaml".into(), inner);
    let mut sim = Sim::of(sources, timed).go();
    assert_eq!(sim.requests.len(), 4);
    sim.steer(&["limit visits 3"]);
    assert_eq!(sim.result(), json!(["<a>", "<b>"]));
}

#[test]
fn a_rate_limit_slows_every_call_to_its_provider() {
    let steps = "steps: [{ id: all, each: [1, 2, 3], concurrency: 2, agent: solo, prompt: '{{ item }}00' }]";
    let sim = Sim::new(&swarm(&["solo"], steps), |request| {
        if request.nth == 1 { fault(FaultKind::RateLimit, Some(5000)) } else { timed(request) }
    })
    .go();
    assert!(sim.sent_at[2..].iter().all(|at| *at > 5000) && sim.state().is_finished(), "{:?}", sim.sent_at);
    assert_eq!(Sim::new(&swarm(&["solo model: slow/m"], steps), timed).go().sent_at, [0, 1000, 2000]);
}

#[test]
fn fallbacks_follow_the_retries_or_come_at_once_after_a_timeout() {
    for (kind, attempts) in [(FaultKind::Passing, 3), (FaultKind::Timeout, 1)] {
        let model =
            move |request: &Request| if request.body["model"] == "big" { fault(kind, None) } else { timed(request) };
        let sim = Sim::new(&swarm(&["solo retries: 2, fallback: [lab/spare]"], ONE), model).go();
        assert_eq!((sim.requests.len(), sim.result()), (attempts + 1, json!("go")));
    }
}

#[test]
fn an_empty_account_holds_every_call_and_is_never_skipped() {
    let steps = "steps: [{ id: all, each: range(50) | list, concurrency: 2, on_error: skip, agent: solo, prompt: '{{ item }}' }]";
    let sim = Sim::new(&swarm(&["solo"], steps), |_| fault(FaultKind::Account, None)).go();
    assert_eq!((sim.requests.len(), sim.state().status(true)), (2, Status::Held));
}

#[test]
fn a_cut_off_reply_is_no_value_and_runs_no_tool() {
    let sim = Sim::run(&swarm(&["solo tools: [shell], allow: ['*']"], ONE), |_| Reply {
        stop: Stop::CutOff,
        ..calls(&[("shell", json!({ "command": "x" }))])
    });
    assert!(sim.why().contains("cut off") && sim.state().tasks.len() == 2);
}

#[test]
fn a_deadline_does_not_count_time_paused() {
    let mut sim = Sim::new(&swarm(&["solo"], "steps: [{ id: job, deadline: 3s, steps: [{ id: a, agent: solo, prompt: 2000 }, { id: b, agent: solo, prompt: 2000 }] }]"), timed).begin();
    sim.wait(1000);
    sim.command("pause").unwrap();
    sim.wait(60_000);
    sim.steer(&["continue"]);
    assert_eq!(sim.now, 63_000);
    let mut late = Sim::new(&swarm(&["solo"], "steps: [{ id: job, deadline: 3s, run: [sleep, 9] }]"), timed).go();
    assert!(late.now == 3000 && late.why().contains("deadline"));
    late = Sim::from_events(late.header.clone(), &late.records, timed).go();
    assert!(late.why().contains("deadline"), "a resume does not run a cut-off program again");
}

#[test]
fn a_reply_that_breaks_a_rule_is_asked_for_twice_more() {
    let steps = "steps: [{ id: n, agent: solo, prompt: go, output: { n: integer }, validate: [{ that: reply.n > 5, else: 'Not {{ reply.n }}.' }] }]";
    let mut sim = Sim::run(&swarm(&["solo"], steps), |_| says(r#"So: {"n": "2"}"#));
    assert!(
        sim.requests.len() == 3 && sim.requests[1].said[1].contains("Not 2.") && sim.findings().contains_key("shape")
    );
    assert!(sim.command(r#"reply n {"n": 1}"#).is_err());
    sim.steer(&[r#"reply n {"n": 6}"#]);
    assert_eq!(sim.result(), json!({ "n": 6 }));
}

#[test]
fn kept_memory_is_copied_into_branches_and_summarised_near_the_window() {
    let steps = "steps:
  - { id: a, agent: solo, prompt: first }
  - { id: b, parallel: [{ id: c, agent: solo, prompt: aside }] }
  - { id: d, agent: solo, prompt: last }";
    let sim = Sim::run(&swarm(&["solo memory: keep"], steps), |_| says("ok"));
    assert_eq!(
        (&sim.requests[1].said[..], &sim.requests[2].said[..]),
        (&["first", "aside"].map(String::from)[..], &["first", "last"].map(String::from)[..])
    );
    let long = |request: &Request| says(&if request.nth == 1 { "word ".repeat(900) } else { "gist".to_owned() });
    let sim = Sim::run(&swarm(&["solo memory: keep, model: lab/small"], steps), long);
    assert!(sim.requests[2].raw.contains("gist") && !sim.requests[2].raw.contains("word word"));
}

#[test]
fn a_cache_answers_identical_requests_from_one_call() {
    let sim = Sim::run(
        &swarm(&["solo cache: true"], "steps: [{ id: all, each: [1, 1, 2, 1], agent: solo, prompt: '{{ item }}' }]"),
        |request| says(&request.nth.to_string()),
    );
    assert_eq!((sim.result(), sim.state().total.reused_calls), (json!(["1", "1", "2", "1"]), 2));
}

#[test]
fn mail_goes_high_priority_first_and_is_delivered_only_by_a_request() {
    let model = |request: &Request| match (request.agent.as_str(), request.nth) {
        ("lead", 1) => calls(&[
            ("send", json!({ "to": "aide", "text": "later" })),
            ("send", json!({ "to": "aide", "text": "now", "priority": "high" })),
        ]),
        _ => says("done"),
    };
    let text = swarm(&["lead", "aide", "absent"], "steps: [{ id: talk, team: [lead, aide], prompt: go }]");
    let sim = Sim::new(&text, move |request| (1000, Ok(model(request)))).with("send absent hello").go();
    let read = sim.requests.iter().find(|request| request.agent == "aide").unwrap().prompt();
    assert!(read.find("now") < read.find("later") && read.contains("now"), "{read}");
    let states: Vec<&str> = sim.state().messages.iter().map(|(id, _)| sim.state().delivery(id).word()).collect();
    assert_eq!(states, ["undelivered", "delivered", "delivered", "delivered"]);
    assert!(sim.findings().contains_key("undelivered"));
}

#[test]
fn a_reroute_lets_the_call_in_flight_keep_its_value() {
    let mut sim = review_loop(1).begin();
    sim.wait(500);
    sim.steer(&["reroute draft"]);
    assert_eq!((sim.agents(), sim.result()), (vec!["writer", "writer", "reviewer"], json!("writer-2")));
}

#[test]
fn a_pause_in_the_last_call_waits_before_the_end() {
    let mut sim = review_loop(1).begin();
    sim.wait(1500);
    sim.steer(&["pause"]);
    assert!(sim.why().contains("paused before the end"));
    sim.steer(&["reroute draft", "continue"]);
    assert_eq!(sim.result(), "writer-2");
}

#[test]
fn step_lets_one_call_through_and_next_one_step() {
    let model = |request: &Request| {
        (1000, Ok(if request.results.is_empty() { calls(&[("nothing", json!({}))]) } else { says("ok") }))
    };
    let mut sim = Sim::new(
        &swarm(
            &["solo"],
            "steps: [{ id: a, agent: solo, prompt: a }, { id: b, agent: solo, prompt: b }, { id: c, value: 1 }]",
        ),
        model,
    )
    .with("pause")
    .go();
    for (command, requests) in [("step", 1), ("step", 1), ("step", 2), ("next", 4)] {
        sim.steer(&[command]);
        assert_eq!((sim.requests.len(), sim.state().status(true)), (requests, Status::Paused), "{command}");
    }
}

#[test]
fn a_watch_stops_before_the_route_is_chosen() {
    let mut sim = review_loop(9).with("watch review if visits.review == 2").go();
    assert_eq!(sim.requests.len(), 4);
    sim.steer(&[r#"set review {"passed": true}"#, "continue"]);
    assert_eq!(sim.result(), "writer-2");
}

#[test]
fn an_edit_reaches_a_held_request_and_unbinds_its_thinking() {
    let thinks = |request: &Request| {
        let native = json!([{ "type": "thinking", "thinking": "hm", "signature": "SIGNED" }, { "type": "tool_use" }]);
        (
            1000,
            Ok(if request.nth < 3 {
                Reply { native: Some(native.into()), ..calls(&[("nothing", json!({}))]) }
            } else {
                says("ok")
            }),
        )
    };
    let mut sim = Sim::new(&swarm(&["solo model: claude/m"], ONE), thinks).begin();
    sim.wait(1500);
    sim.steer(&["interrupt", "prompt only changed", "continue"]);
    assert!(sim.requests[1].raw.contains("SIGNED"));
    assert!(sim.requests[2].prompt() == "changed" && !sim.requests[2].raw.contains("SIGNED"));
}

#[test]
fn a_refused_command_changes_nothing_and_names_the_candidates() {
    let mut sim = review_loop(1).with("pause").go();
    let events = sim.records.len();
    let cases = [
        ("reroute drafts", "`draft`"),
        ("system writter x", "`writer`"),
        ("prompt draft {{ reviw }}", "`review`"),
        ("limit visit 3", "`visits`"),
        ("set draft plain", "quotes"),
        ("model writer nope/x", "provider"),
        ("brake x", "`break`"),
    ];
    for (line, named) in cases {
        assert!(sim.command(line).unwrap_err().contains(named), "{line}");
    }
    assert_eq!(sim.records.len(), events);
}

#[test]
fn a_reload_may_not_take_an_unfinished_step_away() {
    let (mut sim, text) = (review_loop(1).with("break review").go(), swarm(&["writer", "reviewer"], REVIEW_LOOP));
    assert!(
        sim.engine
            .reload(sim.now, &Sources::single(&swarm(&["writer"], "steps: [{ id: draft, value: 1 }]")))
            .unwrap_err()
            .contains("removes `review`")
    );
    sim.engine
        .reload(sim.now, &Sources::single(&text.replace("prompt: \"{{ draft }}", "prompt: \"New {{ draft }}")))
        .unwrap();
    sim.steer(&["continue"]);
    assert!(sim.requests[1].prompt().starts_with("New writer-1"));
}

#[test]
fn a_loop_is_found_before_its_limit_and_its_fix_ends_it() {
    let mut sim = review_loop(99).begin();
    sim.wait(8000);
    let found = sim.findings()["loop"].clone();
    assert!(
        found.summary.contains("draft → review → draft") && found.summary.contains("`review.passed` never held"),
        "{found}"
    );
    sim.steer(&[&found.fix[0]]);
    assert!(sim.state().is_finished() && sim.findings().is_empty());
    let mut counted = Sim::new(
        &swarm(&["solo"], "steps: [{ id: a, agent: solo, prompt: go, next: [{ if: visits.a < 10, to: a }] }]"),
        timed,
    )
    .begin();
    while counted.advance(u64::MAX) {
        assert!(counted.findings().is_empty());
    }
}

#[test]
fn each_finding_shows_while_the_run_is_live_and_its_fix_is_accepted() {
    type Model = fn(&Request) -> Answer;
    let cases: [(&str, &str, &str, Model); 6] = [
        ("repeated_tool_call", "solo tools: [read_file]", ONE, |_| {
            (1000, Ok(calls(&[("read_file", json!({ "path": "x" }))])))
        }),
        ("silence", "solo", ONE, |_| (200_000, Ok(says("late")))),
        ("retry_storm", "solo", ONE, |_| fault(FaultKind::Passing, None)),
        ("context", "solo model: lab/small", ONE, |request| {
            (1000, Ok(calls(&[("nothing", json!({ "n": request.nth, "text": "word ".repeat(200) }))])))
        }),
        (
            "budget",
            "solo model: lab/dear, max_tokens: 10",
            "steps: [{ id: a, agent: solo, prompt: go, next: [{ if: visits.a < 5, to: a }] }]",
            timed,
        ),
        ("ping_pong", "solo", "steps: [{ id: a, team: [solo, other], prompt: go }]", |request| {
            let has_just_sent = request.body["messages"].as_array().unwrap().last().unwrap()["role"] == "tool";
            (
                1000,
                Ok(if has_just_sent {
                    says("")
                } else {
                    calls(&[("send", json!({ "to": "all", "text": "You first." }))])
                }),
            )
        }),
    ];
    for (kind, agent, steps, model) in cases {
        let mut sim = Sim::new(&swarm(&[agent, "other"], steps), model).begin();
        while !sim.findings().contains_key(kind) {
            assert_eq!(sim.state().status(true), Status::Running, "{kind} was not found in time: {}", sim.why());
            sim.wait(500);
        }
        let fix = sim.findings()[kind].fix.clone();
        assert!(!fix.is_empty() && fix.iter().all(|line| sim.command(line).is_ok()), "{kind}: {fix:?}");
    }
}

#[test]
fn a_recording_grows_with_what_was_said() {
    let size = |turns: usize| {
        let model = move |request: &Request| {
            if request.nth < turns { calls(&[("nothing", json!({ "n": request.nth }))]) } else { says("ok") }
        };
        Sim::run(&swarm(&["solo limits: { turns: 999 }"], ONE), model).recording().len()
    };
    assert!(size(120) < size(30) * 9 / 2);
    for document in ["'x' * 50000", "range(9000) | join(' line\n')"] {
        let steps = format!(
            "limits: {{ visits: 30, cost: 99 }}\nsteps:\n- {{ id: doc, value: {document:?} }}\n- {{ id: a, agent: solo, prompt: '{{{{ visits.a }}}} {{{{ doc }}}} {{{{ visits.a }}}}', next: a }}"
        );
        let sim = Sim::run(&swarm(&["solo"], &steps), |_| says("ok"));
        assert!(sim.recording().len() < sim.requests[0].raw.len() * 4, "{document}: {}", sim.recording().len());
    }
}

#[test]
fn skipping_a_held_turn_ends_a_team_that_goes_round_in_circles() {
    let text = swarm(&["one", "two"], "limits: { visits: 3 }\nsteps: [{ id: t, team: [one, two], prompt: go }]");
    let mut sim = Sim::run(&text, |request| {
        match request.body["messages"].as_array().unwrap().last().unwrap()["role"] == "tool" {
            true => says(""),
            false => calls(&[("send", json!({ "to": "all", "text": "ping" }))]),
        }
    });
    let fix = sim.findings()["ping_pong"].fix.clone();
    sim.steer(&fix.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(sim.state().is_finished(), "{}", sim.why());
}

#[test]
fn a_cost_limit_with_no_name_is_always_the_runs() {
    let solo = "solo model: lab/dear, max_tokens: 10, limits: { cost: 0.5 }";
    let mut sim = Sim::run(&swarm(&[solo], ONE), |_| says("ok"));
    assert!(sim.command("limit cost 2").unwrap().contains("the run is 2; solo is held by its own"));
    assert!(sim.requests.is_empty());
}

#[test]
fn a_suspended_process_uses_up_no_deadline_and_keeps_its_own_pauses() {
    let steps = "steps: [{ id: a, run: [sleep, '9'], deadline: 5s }, { id: b, agent: solo, prompt: go }]";
    let mut sim = Sim::new(&swarm(&["solo"], steps), timed).with("pause solo").begin();
    assert!(sim.engine.suspend(0));
    sim.wait(8000);
    sim.engine.wake(sim.now);
    sim.settle();
    assert!(sim.why().contains("solo is paused"), "{}", sim.why());
}

#[test]
fn a_mended_item_that_waits_behind_a_question_leaves_the_run_idle() {
    let steps = "steps: [{ id: e, each: [1, 2], concurrency: 1, steps: [{ id: f, if: item == 1, fail: no }, { id: q, ask: Well? }] }]";
    let mut sim = Sim::run(steps, |_| unreachable!());
    sim.steer(&["skip e[0]/f"]);
    assert_eq!(sim.state().status(true), Status::Held);
    sim.steer(&["answer one", "answer two"]);
    assert_eq!(sim.result(), json!(["two", "one"]));
}
