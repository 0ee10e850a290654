//! The tap, with the test itself as the program's HTTP client.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value as Json, json};

use crate::support::lab::{Lab, Process};
use crate::support::server::{Response, STREAM, chunk};
use crate::support::{calls, says, until};

const OWN_KEY: &str = "sk-only-the-program-knows-this";

/// A tapped program that gives its address away and waits to be told to end.
struct Tapped<'l> {
    lab: &'l Lab,
    process: Process,
    base: String,
}

impl<'l> Tapped<'l> {
    fn start(lab: &'l Lab, options: &str) -> Self {
        ["address", "end"].iter().for_each(|name| drop(std::fs::remove_file(lab.path(name))));
        let process = lab.spawn(&format!("tap {options} -- sh -c 'echo $OPENAI_BASE_URL > address; until [ -e end ]; do sleep 0.02; done; echo bye; exit 7'"));
        until(String::new, || lab.read("address").ends_with('\n'));
        Self { lab, process, base: lab.read("address").trim().trim_start_matches("http://").to_owned() }
    }

    fn send(&self, path: &str, body: &str) -> TcpStream {
        let (host, prefix) = self.base.split_once('/').unwrap();
        let (mut stream, path) = (TcpStream::connect(host).unwrap(), path.replace('~', prefix));
        write!(
            stream,
            "POST /{path} HTTP/1.0\r\nauthorization: Bearer {OWN_KEY}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        stream
    }

    fn ask(&self, agent: &str, prompt: &str) -> TcpStream {
        self.send("~/chat/completions", &request(agent, prompt))
    }

    fn end(self) -> String {
        self.lab.write("end", "");
        self.process.exits(7).out
    }
}

fn request(agent: &str, prompt: &str) -> String {
    format!(
        "{:#}",
        json!({ "model": "big", "stream": true, "messages": [{ "role": "system", "content": format!("I am {agent}") }, { "role": "user", "content": prompt }] })
    )
}

fn answer(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn bytes_pass_unchanged_and_calls_become_a_swarm() {
    let (lab, sent) =
        (Lab::new(), format!(": hello\n\n{}data: [DONE]\n\n", chunk("A sentence of some length.", Some("stop"))));
    let body = sent.clone();
    lab.server.responds(move |_| Response::raw(STREAM, &body));
    let tapped = Tapped::start(&lab, "--record run.jsonl");
    assert!(answer(tapped.ask("writer", OWN_KEY)).ends_with(&format!("\r\n\r\n{sent}")));
    answer(tapped.ask("critic", "Judge: A sentence of some length."));
    assert!(answer(tapped.send("~/embeddings?x=1", "{")).contains("x-seen: POST /v1/embeddings?x=1"));
    assert!(answer(tapped.send("guess/openai/chat/completions", "{}")).contains("404"));
    assert!(lab.cli("ctl last reroute x", 2).err.contains("needs a swarm file"));
    assert_eq!(tapped.end(), "bye\n");
    assert_eq!(lab.server.requests()[0].raw, request("writer", OWN_KEY));
    let shown = lab.show("last");
    let message = &shown["messages"][0];
    assert_eq!(
        [&message["from"], &message["to"], &message["inferred"], &shown["total"]["estimated_calls"]],
        [&json!("writer"), &json!("critic"), &json!(true), &json!(2)]
    );
    assert!(!lab.read("run.jsonl").contains(OWN_KEY));

    let again = Tapped::start(&lab, "--reuse run.jsonl --offline");
    assert!(answer(again.ask("critic", "Judge: A sentence of some length.")).contains("A sentence of some length."));
    assert!(answer(again.ask("critic", "Something else")).contains("400"));
    again.end();
    assert_eq!(lab.server.requests().len(), 2);
}

#[test]
fn a_held_request_outlasts_its_client_and_goes_out_edited() {
    let lab = Lab::new();
    let tapped = Tapped::start(&lab, "--record run.jsonl --wait -x pause");
    let held = || lab.show("last")["tasks"].as_array().map_or(0, Vec::len);
    let impatient = tapped.ask("writer", "go");
    until(String::new, || held() == 1);
    drop(impatient);
    for line in ["system writer I am poet", "prompt writer rhyme", "rename writer bard"] {
        lab.cli(&format!("ctl last '{line}'"), 0);
    }
    let retry = tapped.ask("writer", "go");
    lab.cli("ctl last step", 0);
    assert!(answer(retry).contains("poet-1") && lab.server.requests()[0].prompt() == "rhyme");
    let second = tapped.ask("critic", "judge");
    until(String::new, || held() == 1);
    lab.cli("ctl last reply critic by hand", 0);
    assert!(answer(second).contains("by hand"));
    tapped.end();
    assert_eq!((lab.server.requests().len(), &lab.show("last")["agents"]["bard"]["calls"]), (1, &json!(1)));
}

#[test]
fn a_tool_breakpoint_keeps_the_response_and_a_result_finds_its_call() {
    let lab = Lab::new();
    lab.server
        .replies(|request| if request.results.is_empty() { calls(&[("launch", json!({}))]) } else { says("done") });
    let tapped = Tapped::start(&lab, "--record run.jsonl --wait -x 'break launch'");
    let first = tapped.ask("pilot", "go");
    lab.until_status("paused");
    first.set_nonblocking(true).unwrap();
    let mut early = [0; 4096];
    let length = first.peek(&mut early).unwrap_or(0);
    assert!(!String::from_utf8_lossy(&early[..length]).contains("launch"));
    first.set_nonblocking(false).unwrap();
    lab.cli("ctl last continue", 0);
    assert!(answer(first).contains("launch"));
    let mut next: Json = serde_json::from_str(&request("pilot", "go")).unwrap();
    let more = [
        json!({ "role": "assistant", "tool_calls": [{ "id": "id0x0" }] }),
        json!({ "role": "tool", "tool_call_id": "id0x0", "content": "lift-off" }),
    ];
    next["messages"].as_array_mut().unwrap().extend(more);
    answer(tapped.send("~/chat/completions", &next.to_string()));
    tapped.end();
    assert!(lab.cli("show last", 0).out.contains("result:\n\n```\nlift-off"));
}

#[test]
fn a_program_that_makes_no_call_is_told_what_to_check() {
    let said = Lab::new().cli("tap -x 'break nobody' -x 'limit cost 1' -- true", 0).err;
    assert!(
        ["OPENAI_BASE_URL", "breakpoint 1 never applied", "`tokens` limit"].iter().all(|words| said.contains(words)),
        "{said}"
    );
}

#[test]
fn a_tool_loop_is_reused_however_its_client_echoes_a_reply() {
    let lab = Lab::new();
    let call = json!([{ "index": 0, "id": "c", "function": { "name": "look", "arguments": "{\"a\": 1}" } }]);
    let cut_off = json!({ "choices": [{ "delta": { "tool_calls": call }, "finish_reason": "length" }] });
    lab.server.responds(move |_| Response::raw(STREAM, &format!("data: {cut_off}\n\n")));
    let next = |echo: Json| {
        let mut body: Json = serde_json::from_str(&request("pilot", "go")).unwrap();
        let result = json!({ "role": "tool", "tool_call_id": "c", "content": "seen" });
        body["messages"].as_array_mut().unwrap().extend([echo, result]);
        body.to_string()
    };
    let first = Tapped::start(&lab, "--record run.jsonl");
    answer(first.ask("pilot", "go"));
    let echo = json!({ "role": "assistant", "content": "", "refusal": null, "tool_calls": call });
    answer(first.send("~/chat/completions", &next(echo)));
    first.end();
    let report = lab.cli("show last", 0).out;
    assert!(report.contains("result:\n\n```\nseen") && report.contains("the program exited with 7"), "{report}");

    let again = Tapped::start(&lab, "--reuse run.jsonl --offline");
    assert!(answer(again.ask("pilot", "go")).contains(r#"{\"a\": 1}"#));
    let echo = json!({ "tool_calls": call, "content": null, "role": "assistant" });
    assert!(answer(again.send("~/chat/completions", &next(echo))).contains("200 OK"));
    again.end();
}
