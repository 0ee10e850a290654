//! Our own parsers, on inputs that are nearly right: none may panic, and each keeps its promise.

use proptest::prelude::*;
use serde_json::json;
use swarm_tui::config::{Protocol, Secrets, Usage};
use swarm_tui::insight;
use swarm_tui::provider::Decoder;
use swarm_tui::recording::Recording;
use swarm_tui::run::{COMMANDS, Command, Reply, ToolCall};
use swarm_tui::swarm::{Shape, Sources};

use crate::support::seeded;

/// Changes a few digits and bytes, and repeats or drops a few lines.
fn mutate(text: &str, seed: u64) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut lines: Vec<Vec<u8>> = text.split_inclusive('\n').map(|line| line.as_bytes().to_vec()).collect();
    for _ in 0..rng.usize(1..4) {
        let (here, there) = (rng.usize(1..lines.len()), rng.usize(1..lines.len()));
        let digits: Vec<usize> = (0..lines[here].len()).filter(|at| lines[here][*at].is_ascii_digit()).collect();
        match (rng.usize(..6), rng.choice(digits)) {
            (0, _) => lines.swap(here, there),
            (1, _) => lines[here] = lines[there].clone(),
            (2, _) => *rng.choice(&mut lines[here]).unwrap() = rng.u8(..),
            (_, Some(at)) => lines[here][at] = rng.u8(b'0'..=b'9'),
            (_, None) => lines[here] = b"\n".to_vec(),
        }
    }
    lines.concat()
}

fn decode(protocol: Protocol, stream: &str) -> swarm_tui::run::Ending {
    let mut decoder = Decoder::new(protocol, false);
    let outcome =
        stream.lines().filter_map(|line| line.strip_prefix("data: ")).try_for_each(|data| decoder.event(data));
    decoder.finish(outcome, &Secrets::default())
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_damaged_recording_names_its_line_or_reads_as_a_run(seed: u64) {
        let recording = Recording::bundled("damaged", mutate(include_str!("../data/format-1.jsonl"), seed).leak());
        match recording.load() {
            Err(why) => prop_assert!(why.contains("damaged at line"), "{}", why),
            Ok(state) => {
                prop_assert!(insight::markdown(&state, false).chain(insight::html(&state, false)).count() > 1);
                prop_assert!(serde_json::to_string(&insight::summary_json(&state, false)).is_ok());
            }
        }
    }

    #[test]
    fn a_damaged_swarm_file_is_reported(seed: u64) {
        let sources = Sources::single(&String::from_utf8_lossy(&mutate(include_str!("../../swarms/deep-work.yaml"), seed)));
        let mistakes = sources.check().1;
        prop_assert_eq!(mistakes.is_empty(), sources.report(mistakes.clone(), "".as_ref()).is_empty());
    }

    #[test]
    fn a_command_reads_back_as_itself(verb in 0..COMMANDS.len(), rest in "( {1,2}(if|@|[a-z研#/\\[\\]0-9]{1,5})){0,4}") {
        if let Ok(command) = Command::parse(&format!("{}{rest}", COMMANDS[verb].0.word())) {
            prop_assert_eq!(Command::parse(&command.to_string()), Ok(command));
        }
    }

    #[test]
    fn json_is_found_in_any_prose(before in "([a-z 。\n`:}\\]]|\\{x\\}|\\[1\\]){0,20}", after in "[a-z {}\\[\\]\"\n`]{0,20}", said: String, passed: bool) {
        let (shape, value) = (Shape::short(&json!({ "passed": "boolean", "said": "string" })).unwrap(), json!({ "passed": passed, "said": said }));
        prop_assert_eq!(shape.find(&format!("{before}{value}{after}")), Ok(value));
    }

    #[test]
    fn a_stream_is_whole_only_if_it_ends(protocol in 0..3_usize, text: String, argument: String, seed: u64) {
        let protocol = [Protocol::Anthropic, Protocol::Chat, Protocol::Responses][protocol];
        let call = ToolCall { id: "a".into(), name: "tool".into(), input: json!({ "x": argument }).into(), ..ToolCall::default() };
        let (reply, usage) = (Reply { text: text.into(), tools: [call].into(), ..Reply::default() }, Usage { input: 5, cache_read: 7, output: 3, ..Usage::default() });
        let stream = swarm_tui::tap::playback::body(protocol, true, "m", "1", &reply, &usage).1;
        let whole = decode(protocol, &stream);
        prop_assert_eq!((whole.result, whole.usage), (Ok(reply.clone()), Some(usage)));
        let cut = decode(protocol, &stream[..stream.floor_char_boundary(seed as usize % stream.len())]);
        prop_assert!(cut.result.is_err() || cut.result == Ok(reply));
        decode(protocol, &String::from_utf8_lossy(&mutate(&stream, seed)));
    }
}

#[test]
fn a_tool_input_in_a_recording_is_checked_and_spelt_one_way() {
    let read = |input: &str| serde_json::from_str::<ToolCall>(&format!(r#"{{"id":"","name":"","input":{input}}}"#));
    assert_eq!(read(r#"{ "b": "\u4e2d", "a": [ 1 ] }"#).unwrap().input.text(), r#"{"b":"中","a":[1]}"#);
    assert!(read("[1e999]").is_err() && read(r#""\ud800""#).is_err());
}
