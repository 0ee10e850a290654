//! Tools on the real binary: files, programs and MCP.

use serde_json::{Value as Json, json};

use crate::support::lab::Lab;
use crate::support::sim::Sim;
use crate::support::{calls, says, swarm};

const ONE: &str = "steps: [{ id: only, agent: solo, prompt: go }]";

/// Has the agent make these calls in one reply, and then answer with their results.
fn calling(lab: &Lab, tools: Vec<(&'static str, Json)>) {
    lab.server.replies(move |request| {
        if request.results.is_empty() { calls(&tools) } else { says(&json!(request.results).to_string()) }
    });
}

fn results(out: &str) -> Vec<String> {
    serde_json::from_str(out).unwrap()
}

#[test]
fn file_tools_stay_inside_their_scope() {
    let lab = Lab::new();
    std::fs::write(lab.home.path().join("outside"), "secret").unwrap();
    [(".env.local", "secret"), (".git/config", "secret"), ("notes", "plain\r\ntext\r\n"), ("out/old", "a\r\nb\r\n")]
        .iter()
        .for_each(|(name, text)| lab.write(name, text));
    for (target, link) in [("..", "up"), (".env.local", "alias"), ("../notes", "out/link"), ("../made", "out/dangling")]
    {
        std::os::unix::fs::symlink(target, lab.path(link)).unwrap();
    }
    let reads = ["../outside", "up/outside", ".env.local", "alias", ".git/config", "run.jsonl", "/"]
        .map(|path| ("read_file", json!({ "path": path })));
    let writes = ["notes", "out/../made", "out/link", "out/dangling", "out/.ENV"]
        .map(|path| ("write_file", json!({ "path": path, "content": "x" })));
    let permitted = [
        ("search_files", json!({ "pattern": "secre[t]|plai[n]" })),
        ("write_file", json!({ "path": "out/new/a", "content": "new" })),
        ("edit_file", json!({ "path": "out/old", "old": "a\nb", "new": "c\nd" })),
        ("list_files", json!({ "glob": "out/**" })),
    ];
    calling(&lab, [&reads[..], &writes, &permitted].concat());
    let agent = "solo tools: [read_file, write_file, edit_file, search_files, list_files], scope: { write: [out/**] }";
    let got = results(&lab.run(&swarm(&[agent], ONE), "", 0).out);
    assert!(got[..12].iter().all(|result| result.starts_with("Error: ") && !result.contains("secret")), "{got:?}");
    assert_eq!((got[12].as_str(), got[15].as_str()), ("notes:1: plain", "out/new/a\nout/old"));
    assert_eq!(
        [lab.read("notes"), lab.read("made"), lab.read("out/new/a"), lab.read("out/old")],
        ["plain\r\ntext\r\n", "", "new", "c\r\nd\r\n"]
    );
}

#[test]
fn a_concurrent_writer_is_told_who_holds_the_file() {
    let lab = Lab::new();
    calling(
        &lab,
        vec![("write_file", json!({ "path": "shared", "content": "x" })), ("ask", json!({ "question": "done?" }))],
    );
    let text = swarm(
        &["solo tools: [write_file, ask], scope: { write: ['*'] }"],
        "steps: [{ id: all, each: [1, 2], agent: solo, prompt: go }]",
    );
    lab.run(&text, "", 3);
    assert_eq!(lab.cli("show run.jsonl", 0).out.matches("is held by all[").count(), 1);
}

#[test]
fn shell_asks_unless_it_is_allowed_and_then_uses_no_shell() {
    let lab = Lab::new();
    calling(
        &lab,
        ["echo a; touch slipped", "touch asked", "touch denied"]
            .map(|command| ("shell", json!({ "command": command })))
            .into(),
    );
    assert!(lab.run(&swarm(&["solo tools: [shell], allow: [echo *]"], ONE), "", 3).err.contains("touch asked"));
    lab.cli("resume run.jsonl -x approve", 3);
    assert_eq!(results(&lab.cli("resume run.jsonl -x deny", 0).out)[0], "a; touch slipped\n");
    assert_eq!(["slipped", "asked", "denied"].map(|name| lab.path(name).exists()), [false, true, false]);
}

#[test]
fn a_program_gets_one_argument_and_only_the_keys_that_it_lists() {
    let lab = Lab::new();
    let text = r#"steps:
  - { id: words, value: "'a b; $(touch made)'" }
  - { id: echoed, run: [sh, -c, 'printf "<%s>" "$1"; cat; exit 7', sh, "{{ words }}"], stdin: in }
  - { id: keys, run: [sh, -c, 'echo ${OPENAI_API_KEY:+listed} ${ANTHROPIC_API_KEY:-withheld} $OPENAI_API_KEY'], env: [OPENAI_API_KEY] }
  - { id: slow, run: [sleep, 100], timeout: 50ms, on_error: skip }"#;
    assert!(lab.run(text, "", 3).err.contains("timeout"));
    let board = &lab.show("last")["board"];
    assert_eq!(board["echoed"], json!({ "ok": false, "code": 7, "stdout": "<a b; $(touch made)>in", "stderr": "" }));
    assert_eq!(board["keys"]["stdout"], "listed withheld [key removed]\n");
}

/// An MCP server that offers `echo`, and dies when `crash` is called.
const MCP_SERVER: &str = r#"echo noise >&2
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case "$line" in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"echo","inputSchema":{"type":"object"}},{"name":"crash","inputSchema":{"type":"object"}}]}' ;;
    *crash*) echo 'out of cheese' >&2; exit 1 ;;
    *tools/call*) result='{"content":[{"type":"text","text":"echoed"}]}' ;;
    *) continue ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done"#;

#[test]
fn an_mcp_server_that_dies_is_an_error_result_and_starts_again() {
    let lab = Lab::new();
    lab.write("server.sh", MCP_SERVER);
    lab.server.replies(|request| {
        ["echo", "crash", "echo"]
            .get(request.results.len())
            .map_or_else(|| says(&json!(request.results).to_string()), |tool| calls(&[(tool, json!({}))]))
    });
    let text = swarm(&["solo tools: [own]"], &format!("tools: {{ own: {{ mcp: [sh, server.sh] }} }}\n{ONE}"));
    let done = lab.run(&text, "", 0);
    let got = results(&done.out);
    assert!(
        got[0] == "echoed" && got[1].contains("out of cheese") && got[2] == "echoed" && !done.err.contains("noise"),
        "{got:?}"
    );
    lab.write("server.sh", "echo 'no such module' >&2");
    assert_eq!(lab.cli("run swarm.yaml --reuse run.jsonl --offline", 0).out, done.out);
    let said = lab.cli("run swarm.yaml", 1).err;
    assert!(said.contains("`own` did not start") && said.contains("no such module"), "{said}");
}

#[test]
fn a_server_that_floods_its_output_is_cut_off() {
    let tools = "tools: { noisy: { mcp: [cat, /dev/zero] } }\nsteps: [{ id: a, agent: solo, prompt: go }]";
    let said = Lab::new().run(&swarm(&["solo tools: [noisy]"], tools), "", 1).err;
    assert!(said.contains("over the limit of 128 MiB"), "{said}");
}

#[test]
fn a_repeated_call_is_found_whatever_the_order_of_its_keys() {
    let text =
        swarm(&["clerk tools: [board_write], limits: { turns: 6 }"], "steps: [{ id: job, agent: clerk, prompt: go }]");
    let inputs = [json!({ "key": "k", "value": 1 }), json!({ "value": 1, "key": "k" })];
    let sim = Sim::run(&text, move |request| calls(&[("board_write", inputs[request.nth % 2].clone())]));
    assert!(sim.findings().contains_key("repeated_tool_call"), "{}", sim.why());
}
