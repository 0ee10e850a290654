//! The real binary under faults: crashes, failing providers, keys in the wrong place and awkward files.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::support::lab::{BINARY, Lab};
use crate::support::server::{Response, STREAM, chunk};
use crate::support::{KEY, REVIEW_LOOP, random, says, swarm, until};

const ONE: &str = "steps: [{ id: only, agent: solo, prompt: go }]";

#[test]
fn a_loop_runs_in_every_protocol_and_its_requests_come_back_exactly() {
    for model in ["lab/big", "anthropic/claude-sonnet-5-6", "openai/gpt-6.2-sol"] {
        let lab = Lab::new();
        assert_eq!(
            lab.run(&swarm(&["writer", "reviewer"], REVIEW_LOOP), &format!("--model {model}"), 0).out,
            "writer-2\n"
        );
        let shown = lab.cli("show run.jsonl --calls", 0).out;
        assert!(
            shown.lines().count() == 4
                && shown.lines().zip(lab.server.requests()).all(|(line, sent)| line.contains(&sent.raw))
        );
        let each = if model == "lab/big" { 0.0111 } else { 0.0072 };
        assert!((lab.show("last")["total"]["cost_usd"].as_f64().unwrap() - 4.0 * each).abs() < 1e-9);
    }
}

#[test]
fn each_passing_fault_is_retried_and_leaves_no_trace() {
    let lab = Lab::new();
    lab.server.responds(|request| match request.nth {
        1 => Response::raw("429 Slow\r\nretry-after-ms: 5", "{}"),
        2 => Response::raw("529 Busy\r\nretry-after: 0", r#"{"error":{"type":"overloaded_error"}}"#),
        3 => {
            Response::raw("503 Down\r\nretry-after: Wed, 21 Oct 2015 07:28:00 GMT", "<html><title>Proxy</title></html>")
        }
        4 => Response::raw("429 Slow", r#"[{"error":{"details":[{"retryDelay":"0s"}]}}]"#),
        _ => {
            let whole = chunk("绿茶", Some("stop")).into_bytes();
            let split = whole.iter().position(|byte| !byte.is_ascii()).unwrap() + 1;
            Response::Raw(STREAM, vec![whole[..split].to_vec(), whole[split..].to_vec()])
        }
    });
    assert_eq!(lab.run(&swarm(&["solo"], ONE), "", 0).out, "绿茶\n");
    assert_eq!(lab.show("last")["metrics"]["retries"], 4);
}

#[test]
fn each_fault_that_lasts_is_a_hold_that_says_why() {
    type Fails = fn() -> Response;
    let cases: [(Fails, &str); 10] = [
        (|| Response::raw("401 No", &format!(r#"{{"error":{{"message":"bad {KEY}"}}}}"#)), "check the key"),
        (|| Response::raw("429 No", r#"{"error":{"type":"insufficient_quota","message":"quota"}}"#), "add credit"),
        (
            || Response::raw("400 No", r#"{"error":{"code":"context_length_exceeded","message":"long"}}"#),
            "shorten the prompt",
        ),
        (|| Response::raw("307 Go\r\nlocation: http://127.0.0.1:9/", ""), "redirect"),
        (|| Response::raw("200 OK", "<html><title>Sign in</title></html>"), "web page"),
        (|| Response::raw(STREAM, &chunk("half", None)), "ended before"),
        (
            || Response::raw(STREAM, &(chunk("half", Some("stop")) + "data: {\"error\":{\"message\":\"burst\"}}\n\n")),
            "burst",
        ),
        (|| Response::raw(STREAM, &chunk("half", Some("length"))), "max_tokens"),
        (|| Response::raw(STREAM, &format!("data: {}", "x".repeat(17 << 20))), "limit of 16 MiB"),
        (|| Response::Hang(chunk("half", None)), "nothing came"),
    ];
    for (fails, said) in cases {
        let lab = Lab::new();
        lab.server.responds(move |_| fails());
        let held = lab.run(
            &swarm(
                &[&format!("solo retries: 0, timeout: {}", if said == "nothing came" { "200ms" } else { "60s" })],
                ONE,
            ),
            "",
            1,
        );
        assert!(
            held.err.contains(said)
                && held.out.is_empty()
                && !(held.err.clone() + &lab.read("run.jsonl")).contains(KEY),
            "{said}: {}",
            held.err
        );
        lab.server.responds(|_| {
            Response::raw("200 OK", r#"{"choices":[{"message":{"content":"whole"},"finish_reason":"stop"}]}"#)
        });
        assert_eq!(lab.cli("resume run.jsonl", 0).out, "whole\n");
    }
}

#[test]
fn a_thousand_calls_with_a_fifth_failing_give_each_result_once() {
    let (lab, count) = (Lab::new(), AtomicUsize::new(0));
    lab.server.responds(move |request| match count.fetch_add(1, Ordering::Relaxed) % 15 {
        0 => Response::raw("429 Slow\r\nretry-after-ms: 1", "{}"),
        5 => Response::raw("500 Broken\r\nretry-after-ms: 1", "{}"),
        10 => Response::raw(STREAM, &chunk("half", None)),
        _ => Response::Reply(says(request.prompt())),
    });
    let steps = "limits: { cost: 99, concurrency: 64 }\nsteps: [{ id: all, each: range(1000) | list, agent: solo, prompt: '{{ item }}' }]";
    let result: Vec<String> = serde_json::from_str(&lab.run(&swarm(&["solo retries: 20"], steps), "", 0).out).unwrap();
    assert_eq!(result, (0..1000).map(|n| n.to_string()).collect::<Vec<_>>());
    assert_eq!((lab.server.requests().len(), &lab.show("last")["metrics"]["retries"]), (1250, &json!(250)));
}

#[test]
fn a_key_split_across_deltas_is_neither_kept_nor_sent_on() {
    let lab = Lab::new();
    lab.server.responds(|_| {
        Response::Raw(
            STREAM,
            vec![chunk(&format!("it is {}", &KEY[..9]), None).into(), chunk(&KEY[9..], Some("stop")).into()],
        )
    });
    let steps = "inputs: { note: {} }\nsteps: [{ id: a, agent: solo, prompt: '{{ note }}' }, { id: b, agent: solo, prompt: '{{ a }}' }]";
    assert_eq!(lab.run(&swarm(&["solo"], steps), &format!("-i note={KEY}"), 0).out, "it is [key removed]\n");
    assert!(
        !lab.read("run.jsonl").contains(&KEY[..9])
            && lab.server.requests().iter().all(|request| !request.raw.contains(KEY))
    );
}

#[test]
fn a_signal_stops_the_run_and_only_what_was_in_flight_is_sent_again() {
    for (signal, code) in
        [(Signal::TERM, Some(143)), (Signal::INT, Some(130)), (Signal::HUP, Some(129)), (Signal::KILL, None)]
    {
        let lab = Lab::new();
        lab.server.responds(|request| {
            if request.nth == 2 { Response::Hang(chunk("half", None)) } else { Response::Reply(says("ok")) }
        });
        let run = lab.start(
            &swarm(&["solo"], "steps: [{ id: a, agent: solo, prompt: a }, { id: b, agent: solo, prompt: b }]"),
            "",
        );
        until(String::new, || lab.server.requests().len() == 2);
        assert!(lab.cli("resume run.jsonl", 2).err.contains("live"));
        run.signal(signal);
        assert_eq!(run.end().1, code);
        assert_eq!(lab.show("last")["status"], "stopped");
        assert_eq!((lab.cli("resume run.jsonl", 0).out.as_str(), lab.server.requests().len()), ("ok\n", 3));
    }
}

#[test]
fn a_killed_run_leaves_no_process_and_repeats_no_program_unasked() {
    let lab = Lab::new();
    let run = lab.start("steps: [{ id: deploy, run: [sh, -c, 'sleep 100 & echo $! >> pid; wait'] }]", "");
    until(String::new, || lab.read("pid").ends_with('\n'));
    run.signal(Signal::KILL);
    run.end();
    let is_running = || {
        !matches!(
            lab.program("ps", &["-o", "stat=", "-p", lab.read("pid").trim()]).end().0.out.trim().chars().next(),
            None | Some('Z')
        )
    };
    until(|| "the grandchild lives on".into(), || !is_running());
    assert!(lab.cli("resume run.jsonl", 3).err.contains("unknown"));
    assert_eq!((lab.cli("resume run.jsonl -x skip", 0).out.as_str(), lab.read("pid").lines().count()), ("null\n", 1));
}

#[test]
fn a_full_disk_stops_the_run_where_it_can_go_on() {
    let lab = Lab::new();
    lab.write(
        "swarm.yaml",
        swarm(
            &["solo"],
            "steps: [{ id: a, agent: solo, prompt: '{{ visits.a }}', next: [{ if: visits.a < 10, to: a }] }]",
        ),
    );
    let said =
        lab.program("sh", &["-c", "ulimit -f 6; exec \"$0\" run swarm.yaml --record run.jsonl", BINARY]).exits(1).err;
    assert!(said.contains("cannot write") && lab.server.requests().len() < 10, "{said}");
    lab.cli("resume run.jsonl", 0);
    assert!(lab.server.requests().len() <= 11);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let lab = Lab::new();
    let mut run = lab.start(&swarm(&["solo"], ONE), "");
    let child = run.0.as_mut().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    run.exits(0);
    assert_eq!(lab.show("last")["result"], "solo-1");
}

/// Kills runs that use every kind of step until `kills` have struck, and resumes each to its end.
fn kill_at_random(kills: usize) {
    let steps = "limits: { cost: 99 }
steps:
  - { id: start, value: \"'go'\" }
  - { id: never, if: false, fail: it ran }
  - { id: choice, ask: Which?, choices: [this] }
  - id: round
    parallel:
      - { id: all, each: [1, 2, 3], steps: [{ id: a, agent: boss, prompt: '{{ item }}' }, { id: b, agent: clerk, prompt: '{{ a }}' }] }
      - { id: talk, team: [chair, worker], prompt: talk }
      - { id: inner, swarm: inner.yaml, after: [talk], with: { word: '{{ talk }}' } }
      - { id: logged, steps: [{ id: program, run: [sh, -c, 'echo {{ visits.round }} >> log'] }], result: done }
    append: rounds
    next: [{ if: visits.round < 3, to: round }]
result: '{{ rounds }}'";
    let (mut rng, mut struck, mut expected) = (fastrand::Rng::with_seed(6), 0, None);
    while struck < kills {
        let lab = Lab::new();
        lab.server.replies(random::model);
        lab.write(
            "inner.yaml",
            swarm(&["worker"], "inputs: { word: {} }\nsteps: [{ id: said, agent: worker, prompt: '{{ word }}' }]"),
        );
        lab.run(
            &swarm(&["worker", "boss delegates: [worker]", "clerk tools: [read_file, board_read]", "chair"], steps),
            "",
            3,
        );
        let result = loop {
            let waits = lab.show("run.jsonl")["tasks"].to_string();
            let mends = [("Which?", "-x 'answer this'"), ("echo", "-x 'skip program'")];
            let mend = mends.into_iter().find(|(sign, _)| waits.contains(sign)).map_or("", |(_, mend)| mend);
            let (mut run, length) =
                (lab.spawn(&format!("resume run.jsonl {mend}")), lab.read("run.jsonl").len() + rng.usize(..12_000));
            let mut has_ended = || run.0.as_mut().unwrap().try_wait().unwrap().is_some();
            while expected.is_some() && !has_ended() && lab.path("run.jsonl").metadata().unwrap().len() < length as u64
            {
                std::thread::yield_now();
            }
            if expected.is_some() {
                run.0.as_mut().unwrap().kill().unwrap();
            }
            match run.end() {
                (output, Some(0)) => break serde_json::from_str::<Json>(&output.out).unwrap(),
                (_, None) => struck += 1,
                (output, code) => assert_eq!(code, Some(3), "{}", output.err),
            }
        };
        assert_eq!(*expected.get_or_insert(result.clone()), result);
        let ran: Vec<String> = lab.read("log").lines().map(String::from).collect();
        assert!(ran.windows(2).all(|pair| pair[0] < pair[1]), "a program ran twice: {ran:?}");
        let calls: Vec<Json> =
            lab.cli("show run.jsonl --calls", 0).out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let mut answered = std::collections::HashSet::new();
        assert!(
            calls
                .iter()
                .filter(|call| call["error"].is_null())
                .all(|call| answered.insert(format!("{}{}", call["path"], call["request"])))
        );
        assert!(lab.server.requests().len() <= calls.len(), "a call went out unrecorded");
    }
}

#[test]
fn a_run_survives_kills_at_random_moments() {
    kill_at_random(10);
}

#[test]
#[ignore = "slow"]
fn a_run_survives_two_hundred_kills() {
    kill_at_random(200);
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let mut lab = Lab::new();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    lab.env.retain(|(name, _)| *name != "ANTHROPIC_API_KEY");
    lab.write(".env", windows("# keys\n\nexport ANTHROPIC_API_KEY=\"from-the-file-0123456789\"\n"));
    lab.write("笔记 1.txt", windows("one\ntwo"));
    let text = "model: anthropic/m\ninputs: { 笔记: {} }\nagents:\n  研究员: &base { system: no }\n  on: { <<: *base }\n\nsteps:\n- id: 回答\n  agent: on\n  prompt: |\n    {{ 笔记 }}\n";
    lab.run(&windows(text), "-i '笔记=@笔记 1.txt'", 0);
    let sent = &lab.server.requests()[0];
    assert_eq!(
        (sent.prompt(), &sent.body["system"], sent.headers.contains("from-the-file")),
        ("one\ntwo", &json!("no"), true)
    );
    lab.write("bad.yaml", b"name: ok\ndescription: \xc2\xcc\xb2\xe8\n");
    assert!(lab.cli("check bad.yaml", 2).err.contains("bad.yaml:2: this line is not UTF-8"));
}

#[test]
fn a_recording_is_never_overwritten_and_damage_is_named() {
    let lab = Lab::new();
    lab.run(&swarm(&["solo"], ONE), "", 0);
    let whole = lab.read("run.jsonl");
    lab.run(&swarm(&["solo"], ONE), "", 2);
    assert_eq!(lab.read("run.jsonl"), whole);
    lab.write("bad.jsonl", whole.replacen("\n{", "\n?", 1));
    assert!(lab.cli("show bad.jsonl", 2).err.contains("line 2"));
    lab.write("new.jsonl", whole.replacen("\"swarm_tui\":1", "\"swarm_tui\":7", 1));
    assert!(lab.cli("show new.jsonl", 2).err.contains("version 7"));
    let doubling = (0..40).map(|n| {
        format!("{{\"t\":0,\"e\":{{\"prompted\":{{\"task\":0,\"text\":[[{n},0,{0}],[{n},0,{0}]]}}}}}}\n", 1_u64 << n)
    });
    lab.write(
        "bomb.jsonl",
        format!(
            "{}\n{{\"t\":0,\"e\":{{\"prompted\":{{\"task\":0,\"text\":\"x\"}}}}}}\n{}",
            whole.lines().next().unwrap(),
            doubling.collect::<String>()
        ),
    );
    assert!(lab.cli("show bomb.jsonl", 2).err.contains("limit of 64 MiB"));
}

#[test]
fn a_kept_connection_that_the_server_closed_is_no_failure() {
    let lab = Lab::new();
    lab.server.responds(|request| if request.nth == 2 { Response::Close } else { Response::Reply(says("ok")) });
    lab.run(
        &swarm(&["solo retries: 0"], "steps: [{ id: a, agent: solo, prompt: a }, { id: b, agent: solo, prompt: b }]"),
        "",
        0,
    );
    let total = &lab.show("last")["total"];
    assert_eq!([&total["retries"], &total["estimated_calls"]], [0, 0]);
}

#[test]
fn a_key_is_blanked_when_it_is_put_together_or_comes_from_an_older_recording() {
    let (mut lab, later) = (Lab::new(), "sk-later-9876543210zyxwvuts");
    lab.server.replies(move |_| says(later));
    let (start, end) = KEY.split_at(9);
    let steps = format!("steps: [{{ id: a, agent: solo, prompt: go }}, {{ id: b, value: \"'{start}' ~ '{end}'\" }}]");
    lab.run(&swarm(&["solo"], &steps), "", 0);
    lab.env.push(("GROQ_API_KEY", format!("\"{later}\"")));
    lab.cli("run swarm.yaml --reuse run.jsonl --record again.jsonl", 0);
    assert!(!lab.read("again.jsonl").contains(later) && !lab.read("again.jsonl").contains(KEY));
    for line in ["api_key", "key_env"].map(|field| format!("[providers.openai]\n{field} = '{later}'")) {
        lab.configure("config.toml", &line);
        assert!(!lab.cli("check swarm.yaml", 2).err.contains(later));
    }
}

#[test]
fn a_named_file_that_is_not_text_says_where() {
    let lab = Lab::new();
    for bytes in [&b"fine\n\xb2\xe8"[..], b"fine\nt\0e\0a\0"] {
        lab.write("system.md", bytes);
        let said = lab.run(
            "model: lab/big\nagents: { a: { system_file: system.md } }\nsteps: [{ id: s, agent: a, prompt: go }]",
            "",
            2,
        );
        assert!(said.err.contains("system.md:2: this line is not UTF-8"), "{}", said.err);
    }
}
