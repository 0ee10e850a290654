//! Each provider's own ways, on streams written for the purpose.

use serde_json::{Value as Json, json};

use super::{Decoder, encode};
use crate::config::{Config, Protocol, Secrets, Usage};
use crate::run::{Ending, FaultKind, Reply, Request, Stop, Turn};

fn decode(protocol: Protocol, events: &[Json]) -> Ending {
    let mut decoder = Decoder::new(protocol, false);
    let outcome = events.iter().try_for_each(|event| decoder.event(&event.to_string()));
    decoder.finish(outcome, &Secrets::default())
}

/// The body that sends a reply back.
fn sent_back(model: &str, reply: &Reply, same_provider: bool, bound: bool) -> String {
    let turns = vec![Turn::User("go".into()), Turn::Assistant { reply: reply.clone().into(), same_provider, bound }];
    encode(
        &Request { model: model.into(), turns, ..Request::default() },
        Config::parse("", "").unwrap().provider_of(model).unwrap(),
    )
}

fn choice(delta: Json, finish: Option<&str>) -> Json {
    json!({ "choices": [{ "delta": delta, "finish_reason": finish }] })
}

#[test]
fn anthropic_usage_is_replaced_and_signed_thinking_goes_back_while_bound() {
    let delta = |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let start = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let ending = decode(
        Protocol::Anthropic,
        &[
            json!({ "type": "message_start", "message": { "usage": { "input_tokens": 9, "cache_read_input_tokens": 500, "cache_creation_input_tokens": 4 } } }),
            start(0, json!({ "type": "thinking", "thinking": "", "signature": "" })),
            delta(0, json!({ "type": "signature_delta", "signature": "SIGNED" })),
            start(1, json!({ "type": "server_tool_use", "id": "s", "name": "web_search", "input": {} })),
            start(2, json!({ "type": "tool_use", "id": "t", "name": "look", "input": {} })),
            delta(2, json!({ "type": "input_json_delta", "partial_json": "" })),
            json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "input_tokens": 30, "cache_read_input_tokens": 0, "cache_creation_input_tokens": null, "output_tokens": 7, "server_tool_use": { "web_search_requests": 1 } } }),
        ],
    );
    assert_eq!(ending.usage, Some(Usage { input: 30, cache_read: 0, cache_write: 4, output: 7, searches: 1 }));
    let reply = ending.result.unwrap();
    assert_eq!(reply.tools.iter().map(|call| (&*call.name, call.input.text())).collect::<Vec<_>>(), [("look", "{}")]);
    let body = |bound| sent_back("anthropic/m", &reply, true, bound);
    assert!(
        body(true).contains("SIGNED") && !body(false).contains("SIGNED") && body(false).contains("server_tool_use")
    );
}

#[test]
fn the_prompt_cache_is_asked_for_only_where_a_prefix_will_be_sent_again() {
    let config = Config::parse("", "").unwrap();
    let caches = |continues, shares_system| {
        let request =
            Request { model: "anthropic/m".into(), system: "s".into(), continues, shares_system, ..Request::default() };
        encode(&request, &config.providers["anthropic"]).matches("cache_control").count()
    };
    assert_eq!([caches(false, false), caches(true, false), caches(false, true)], [0, 1, 1]);
}

#[test]
fn gemini_calls_need_no_index_and_keep_their_signature() {
    let call = |name: &str, extra: Json| {
        choice(
            json!({ "tool_calls": [{ "id": "", "function": { "name": name, "arguments": "null" }, "extra_content": extra }] }),
            None,
        )
    };
    let mut last = choice(json!({}), Some("stop"));
    last["usage"] = json!({ "prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109 });
    let ending = decode(Protocol::Chat, &[call("a", json!({ "google": "SIGNED" })), call("a", Json::Null), last]);
    let reply = ending.result.unwrap();
    assert_eq!((reply.tools.len(), reply.tools[1].input.text(), ending.usage.unwrap().output), (2, "{}", 74));
    assert!(
        sent_back("gemini/m", &reply, true, true).contains("SIGNED")
            && !sent_back("groq/m", &reply, false, false).contains("SIGNED")
    );
}

#[test]
fn reasoning_goes_back_only_to_the_provider_that_wrote_it() {
    let detail = |fields: Json| choice(json!({ "reasoning_details": [fields] }), None);
    let reply = decode(
        Protocol::Chat,
        &[
            choice(json!({ "reasoning_content": "THOUGHT", "content": [{ "type": "text", "text": "hi" }] }), None),
            detail(json!({ "type": "reasoning.text", "index": 0, "text": "one " })),
            detail(json!({ "type": "reasoning.text", "index": 0, "text": "two", "signature": "SIGNED" })),
            choice(json!({}), Some("stop")),
        ],
    )
    .result
    .unwrap();
    assert!(sent_back("deepseek/m", &reply, true, false).contains(r#""reasoning_content":"THOUGHT""#));
    assert!(sent_back("openrouter/m", &reply, true, true).contains(r#""text":"one two","signature":"SIGNED""#));
    assert!(!sent_back("mistral/m", &reply, false, false).contains("reasoning"));
}

#[test]
fn responses_return_encrypted_reasoning_and_never_take_a_cut_reply_for_whole() {
    let done = |item: Json| json!({ "type": "response.output_item.done", "item": item });
    let items = [
        done(json!({ "type": "reasoning", "encrypted_content": "SEALED" })),
        done(json!({ "type": "function_call", "call_id": "c", "name": "look", "arguments": "{}" })),
    ];
    let ended = |last: Json| decode(Protocol::Responses, &[&items[..], &[last]].concat()).result;
    let reply = ended(json!({ "type": "response.completed", "response": {} })).unwrap();
    assert!(
        sent_back("openai/m", &reply, true, true).contains("SEALED")
            && !sent_back("openai/m", &reply, true, false).contains("SEALED")
    );
    assert_eq!(ended(json!({ "type": "response.incomplete", "response": {} })).unwrap().stop, Stop::CutOff);
    assert_eq!(
        ended(json!({ "type": "error", "code": "insufficient_quota", "message": "none left" })).unwrap_err().kind,
        FaultKind::Account
    );
}

#[test]
fn a_whole_reply_of_too_many_tool_calls_is_refused() {
    let calls = vec![json!({ "type": "function_call", "name": "look", "arguments": "{}" }); 5000];
    let mut decoder = Decoder::new(Protocol::Responses, false);
    let outcome = decoder.whole(json!({ "status": "completed", "output": calls }).to_string().as_bytes());
    assert!(decoder.finish(outcome, &Secrets::default()).result.unwrap_err().message.contains("too many"));
}
