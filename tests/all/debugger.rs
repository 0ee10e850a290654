//! Debugging from the command line: `ctl`, forks, trials, reuse, saving and trust.

use serde_json::json;

use crate::support::lab::Lab;
use crate::support::server::{Response, chunk};
use crate::support::{calls, says, swarm, until};

const CHAIN: &str = r#"steps:
  - { id: a, agent: first, prompt: go }   # the opening
  - { id: b, agent: second, prompt: "{{ a }}" }
  - { id: votes, each: [1, 2], agent: third, prompt: "{{ a }}" }
  - { id: d, agent: fourth, prompt: "{{ b }} {{ votes }}" }"#;

fn chain() -> String {
    swarm(&["first", "second", "third", "fourth"], CHAIN)
}

#[test]
fn a_fork_pays_only_for_what_changed_even_across_a_resume() {
    let lab = Lab::new();
    lab.run(&chain(), "", 0);
    let (parent, votes) = (lab.read("run.jsonl"), lab.show("run.jsonl")["board"]["votes"].clone());
    lab.cli("fork run.jsonl --at b -x 'prompt b Again {{ a }}' -x 'break votes' --record fork.jsonl", 3);
    lab.cli("resume fork.jsonl", 0);
    assert_eq!(
        (&lab.server.agents()[5..], lab.read("run.jsonl")),
        (&["second", "fourth"].map(String::from)[..], parent)
    );
    assert!(lab.cli("diff run.jsonl fork.jsonl", 0).out.contains("They part at b."));
    assert!(lab.cli("fork run.jsonl --at b#2", 2).err.contains("it has b"));
    std::fs::remove_file(lab.path("run.jsonl")).unwrap();
    let fork = lab.show("fork.jsonl");
    assert_eq!(
        [&fork["board"]["votes"], &fork["total"]["calls"], &fork["total"]["reused_calls"], &fork["inherited"]["calls"]],
        [&votes, &json!(2), &json!(2), &json!(1)]
    );
}

#[test]
fn a_fork_asks_about_files_and_a_trial_writes_none() {
    let lab = Lab::new();
    lab.write("old", "before");
    lab.server.replies(|request| {
        if request.results.is_empty() {
            calls(&["old", "new"].map(|path| ("write_file", json!({ "path": path, "content": "after" }))))
        } else {
            says("ok")
        }
    });
    lab.run(
        &swarm(
            &["solo tools: [write_file], scope: { write: ['*'] }"],
            "steps: [{ id: job, agent: solo, prompt: go }, { id: note, run: [touch, ran] }]",
        ),
        "",
        0,
    );
    let asked = lab.cli("fork run.jsonl --at job", 2).err;
    assert!(asked.contains("old, new") && asked.contains("touch ran"), "{asked}");
    lab.write("new", "by hand");
    let told = lab.cli("fork run.jsonl --at job --restore-files -x pause", 3).err;
    let kept = told.lines().find_map(|line| line.split_once("restored is in ")).unwrap().1;
    assert_eq!(lab.read(&format!("{kept}/new")), "by hand");
    std::fs::remove_file(lab.path("ran")).unwrap();
    assert_eq!(lab.cli("try run.jsonl --at job --repeat 2", 0).out.matches("\nok\n").count(), 3);
    lab.cli("try run.jsonl --at note", 3);
    assert_eq!(
        (lab.read("old").as_str(), lab.path("new").exists(), lab.path("ran").exists()),
        ("before", false, false)
    );
}

#[test]
fn a_recording_is_a_regression_test() {
    let lab = Lab::new();
    let text = chain() + "  - { id: e, run: [touch, ran] }\nresult: '{{ d }}'";
    let first = lab.run(&text, "", 0).out;
    std::fs::remove_file(lab.path("ran")).unwrap();
    assert_eq!(lab.cli("run swarm.yaml --reuse run.jsonl --offline", 0).out, first);
    for (old, new) in
        [("I am third", "I am third and terse"), ("touch, ran", "touch, other"), ("'{{ d }}'", "'{{ d }} more'")]
    {
        lab.write("swarm.yaml", text.replace(old, new));
        let said = lab.cli("run swarm.yaml --reuse run.jsonl --offline", 1).err;
        assert!(said.contains("differs from the recording"), "{said}");
    }
    assert_eq!((lab.server.requests().len(), lab.path("ran").exists()), (5, false));
}

#[test]
fn ctl_mends_a_hung_call_through_a_path_of_any_length() {
    let lab = Lab::new();
    lab.server.responds(|request| {
        if request.agent == "second" && !request.raw.contains("brief") {
            Response::Hang(chunk("PARTIAL", None))
        } else {
            Response::Reply(says("ok"))
        }
    });
    let record = format!("{}/run.jsonl", "long".repeat(50));
    lab.write(&record.replace("run.jsonl", "keep"), "");
    lab.write("swarm.yaml", chain());
    lab.write("system.txt", "I am second: be brief\n");
    let run = lab.spawn(&format!("run swarm.yaml --record {record}"));
    until(String::new, || lab.spawn("show last --calls").end().0.out.contains("PARTIAL"));
    assert!(lab.cli("ctl last interrupt frist", 2).err.contains("`first`"));
    for line in ["interrupt", "system second @system.txt", "continue"] {
        lab.cli(&format!("ctl {record} '{line}'"), 0);
    }
    run.exits(0);
    assert_eq!(lab.cli("ctl last 'print votes | length'", 0).out, "2\n");
    assert!(lab.cli("ctl last history a", 0).out.contains("read by b, votes[0], votes[1]"));
    assert!(lab.cli("ctl last pause", 2).err.contains("not live"));
}

#[test]
fn save_keeps_the_file_as_it_was_written_and_reload_reads_it() {
    let lab = Lab::new();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let run = lab.start(&windows(&chain()), "--wait -x 'prompt a Begin' -x save -x 'break b'");
    lab.until_status("paused");
    let saved = chain().replace("prompt: go", "prompt: \"Begin\"");
    assert_eq!(lab.read("swarm.yaml"), windows(&saved));
    lab.write("swarm.yaml", saved.replace("I am second", "I am changed"));
    lab.cli("ctl last 'prompt d x'", 0);
    assert!(lab.cli("ctl last save", 2).err.contains("reload"));
    ["reload", "continue"].iter().for_each(|line| drop(lab.cli(&format!("ctl last {line}"), 0)));
    run.exits(0);
    assert_eq!(lab.server.agents()[1], "changed");
}

#[test]
fn a_recording_from_elsewhere_runs_nothing_until_trusted() {
    let lab = Lab::new();
    lab.run("steps: [{ id: a, run: [touch, made] }]", "-x pause", 3);
    lab.write("copy.jsonl", lab.read("run.jsonl"));
    lab.cli("resume copy.jsonl -x pause", 3);
    lab.write("forged.jsonl", lab.read("run.jsonl") + "{\"t\":9,\"e\":{\"warned\":{\"message\":\"added\"}}}\n");
    for line in ["resume forged.jsonl", "fork forged.jsonl --at a", "try forged.jsonl --at a"] {
        assert!(lab.cli(line, 2).err.contains("runs [touch, made]"));
    }
    assert!(!lab.path("made").exists());
    lab.cli("resume forged.jsonl --trust", 0);
    assert!(lab.path("made").exists());
}

#[test]
fn what_a_model_writes_stays_text_in_every_report() {
    let lab = Lab::new();
    lab.server.replies(|_| says("```\n<script>x</script>\x1b[2J\u{9b} kept"));
    lab.run(&chain(), "", 0);
    for form in ["", "--html", "--json", "--calls"] {
        let report = lab.cli(&format!("show last {form}"), 0).out;
        assert!(
            report.contains("kept")
                && !report.contains(['\x1b', '\u{9b}'])
                && (form != "--html" || !report.contains("<script")),
            "{form}"
        );
    }
    let listed: serde_json::Value = serde_json::from_str(&lab.cli("runs --json", 0).out).unwrap();
    assert_eq!((&listed[0]["status"], &listed[0]["calls"]), (&json!("finished"), &json!(5)));
}

#[test]
fn a_refused_command_line_saves_nothing() {
    let lab = Lab::new();
    lab.run(&chain(), "-x 'prompt a Begin' -x save -x 'reroute nowhere'", 2);
    assert_eq!((lab.read("swarm.yaml"), lab.path("run.jsonl").exists()), (chain(), false));
}

#[test]
fn a_fork_and_its_forks_keep_their_free_replies_when_the_parent_has_gone() {
    let lab = Lab::new();
    lab.run(&chain(), "", 0);
    lab.cli("fork run.jsonl --at b -x 'break votes' --record fork.jsonl", 3);
    std::fs::remove_file(lab.path("run.jsonl")).unwrap();
    lab.cli("fork fork.jsonl --at b", 0);
    lab.cli("resume fork.jsonl", 0);
    assert_eq!(lab.server.agents()[5..], ["second", "second", "fourth", "fourth"]);
}

#[test]
fn offline_notices_other_input_and_a_missing_program() {
    let (lab, text) = (Lab::new(), "steps:\n- { id: a, run: [cat], stdin: hello }\n- { id: b, value: 1 }");
    lab.run(text, "", 0);
    for (old, new, said) in [("hello", "bye", "+cat <<< bye"), ("run: [cat], stdin: hello", "value: 2", "never took")] {
        lab.write("swarm.yaml", text.replace(old, new));
        assert!(lab.cli("run swarm.yaml --reuse run.jsonl --offline", 1).err.contains(said), "{said}");
    }
}

#[test]
fn an_unchanged_run_replays_whatever_cache_fallback_or_cost_decided() {
    let lab = Lab::new();
    lab.server.responds(|request| match request.raw.contains(r#""model":"broken""#) {
        true => Response::raw("400 Bad Request", "no"),
        false => Response::Reply(says("ok")),
    });
    let steps = r#"steps:
  - { id: twins, each: [1, 2], agent: keeper, prompt: same }
  - { id: spare, agent: faller, prompt: go }
  - { id: lap, agent: plain, prompt: "{{ visits.lap }}", next: [{ if: run.cost < 1.5, to: lap }] }"#;
    let agents = [
        "keeper cache: true",
        "faller model: lab/broken, fallback: [lab/big]",
        "plain model: lab/dear, max_tokens: 10",
    ];
    lab.run(&swarm(&agents, steps), "", 0);
    let paid = lab.server.requests().len();
    lab.cli("run swarm.yaml --reuse run.jsonl --offline", 0);
    lab.cli("run swarm.yaml --reuse run.jsonl", 0);
    assert_eq!(lab.server.requests().len(), paid);
    lab.cli("try run.jsonl --at 'twins[1]' --repeat 2", 0);
    assert_eq!(lab.server.agents()[paid..], ["keeper", "keeper"]);
}

#[test]
fn a_trial_keeps_the_edits_of_its_stop_and_every_limit() {
    let lab = Lab::new();
    let solo = "solo model: lab/dear, max_tokens: 10, limits: { cost: 2.5 }";
    lab.run(&swarm(&[solo], "steps: [{ id: job, agent: solo, prompt: go }]"), "-x 'break job'", 3);
    lab.cli("resume run.jsonl -x 'system solo I am edited'", 0);
    lab.cli("try run.jsonl --at job --repeat 50", 3);
    let agents = lab.server.agents();
    assert!(agents.len() < 20 && agents.iter().all(|agent| agent == "edited"), "{agents:?}");
}

#[test]
fn print_and_points_take_paths_and_refuse_to_guess() {
    let lab = Lab::new();
    lab.write("inner.yaml", "steps: [{ id: e, value: 5 }]");
    let steps = "steps: [{ id: sub, swarm: inner.yaml }, { id: e, each: [1, 2], steps: [{ id: x, value: item * 10 }, { id: y, ask: hi }] }]";
    lab.run(steps, "", 3);
    assert!(lab.cli("ctl last print x", 2).err.contains("e[0]/x, e[1]/x"));
    for (line, value) in [("e[1]/x + 1", "21\n"), ("sub/e", "5\n"), ("sub / 2", "2.5\n")] {
        assert_eq!(lab.cli(&format!("ctl last 'print {line}'"), 0).out, value);
    }
    assert!(lab.cli("try last --at inner.e", 0).out.contains("sub/e, as recorded"));
}

#[test]
fn the_swarm_may_follow_a_bare_script_flag() {
    assert!(Lab::new().cli("run --script vote -i question=why", 0).err.contains("scripted"));
}
