//! Writes a reply as its provider would have, for a request that is answered from a recording or by a person.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde_json::{Value as Json, json};

use crate::config::{Protocol, Usage};
use crate::run::{JsonText, Reply, Stop, TaskId, ToolCall};

/// The whole reply, and the same as stream events.
type Forms = (Json, Vec<Json>);

pub(super) fn response(
    protocol: Protocol,
    streams: bool,
    model: &str,
    task: TaskId,
    reply: &Reply,
    usage: &Usage,
) -> Response {
    let (content_type, body) = body(protocol, streams, model, &format!("swarmtui{}", task.number()), reply, usage);
    ([(header::CONTENT_TYPE, content_type)], body).into_response()
}

pub fn body(
    protocol: Protocol,
    streams: bool,
    model: &str,
    id: &str,
    reply: &Reply,
    usage: &Usage,
) -> (&'static str, String) {
    let (whole, events) = match protocol {
        Protocol::Anthropic => anthropic(id, model, reply, usage),
        Protocol::Chat => chat(id, model, reply, usage),
        Protocol::Responses => responses(id, model, reply, usage),
    };
    let event = |data: &Json| {
        data["type"]
            .as_str()
            .map_or_else(|| format!("data: {data}\n\n"), |kind| format!("event: {kind}\ndata: {data}\n\n"))
    };
    let last = (protocol == Protocol::Chat).then(|| "data: [DONE]\n\n".to_owned());
    if streams {
        ("text/event-stream", events.iter().map(event).chain(last).collect())
    } else {
        ("application/json", whole.to_string())
    }
}

fn with(base: &Json, more: Json) -> Json {
    base.as_object()
        .into_iter()
        .chain(more.as_object())
        .flatten()
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn arguments(call: &ToolCall) -> String {
    serde_json::from_str(call.input.text()).unwrap_or_else(|_| call.input.to_string())
}

fn anthropic(id: &str, model: &str, reply: &Reply, usage: &Usage) -> Forms {
    let calls = reply
        .tools
        .iter()
        .map(|call| json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.input }));
    let plain = || {
        (!reply.text.is_empty())
            .then(|| json!({ "type": "text", "text": reply.text }))
            .into_iter()
            .chain(calls)
            .collect()
    };
    let blocks: Vec<Json> =
        reply.native.as_ref().and_then(|native| serde_json::from_str(native.text()).ok()).unwrap_or_else(plain);
    let stop = match reply.stop {
        Stop::Whole if reply.tools.is_empty() => "end_turn",
        Stop::Whole => "tool_use",
        Stop::Unfinished => "pause_turn",
        Stop::CutOff => "max_tokens",
        Stop::Refused(_) => "refusal",
    };
    let usage = json!({ "input_tokens": usage.input, "cache_read_input_tokens": usage.cache_read, "cache_creation_input_tokens": usage.cache_write, "output_tokens": usage.output });
    let start = json!({ "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": [], "stop_reason": null, "stop_sequence": null, "usage": usage });
    let mut events = vec![json!({ "type": "message_start", "message": start })];
    for (index, block) in blocks.iter().enumerate() {
        let (emptied, deltas) = match block["type"].as_str() {
            Some("text") => (json!({ "text": "" }), vec![json!({ "type": "text_delta", "text": block["text"] })]),
            Some("thinking") => (
                json!({ "thinking": "", "signature": "" }),
                vec![
                    json!({ "type": "thinking_delta", "thinking": block["thinking"] }),
                    json!({ "type": "signature_delta", "signature": block["signature"] }),
                ],
            ),
            _ if block["input"].is_object() => (
                json!({ "input": {} }),
                vec![json!({ "type": "input_json_delta", "partial_json": block["input"].to_string() })],
            ),
            _ => (json!({}), Vec::new()),
        };
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": with(block, emptied) }));
        events.extend(
            deltas.into_iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.extend([
        json!({ "type": "message_delta", "delta": { "stop_reason": stop, "stop_sequence": null }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]);
    (with(&start, json!({ "content": blocks, "stop_reason": stop })), events)
}

fn chat(id: &str, model: &str, reply: &Reply, usage: &Usage) -> Forms {
    let native = reply.native.as_ref().map(JsonText::parse).unwrap_or_default();
    let call = |(index, call): (usize, &ToolCall)| {
        let arguments = native["arguments"][index].as_str().map_or_else(|| arguments(call), str::to_owned);
        let plain =
            json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } });
        with(&plain, call.extra.as_ref().map(|extra| json!({ "extra_content": extra })).into())
    };
    let mut message = json!({ "role": "assistant", "content": (!reply.text.is_empty() || reply.tools.is_empty()).then_some(&reply.text) });
    let reasoning = if native["reasoning_content"] == true { "reasoning_content" } else { "reasoning" };
    let extras = [
        (reasoning, (!reply.thinking.is_empty()).then(|| (*reply.thinking).into())),
        ("reasoning_details", native.get("reasoning_details").cloned()),
    ];
    extras.into_iter().filter_map(|(name, value)| Some((name, value?))).for_each(|(name, value)| message[name] = value);
    let mut delta = message.clone();
    if !reply.tools.is_empty() {
        message["tool_calls"] = reply.tools.iter().enumerate().map(call).collect();
        delta["tool_calls"] = reply
            .tools
            .iter()
            .enumerate()
            .map(|(index, one)| with(&call((index, one)), json!({ "index": index })))
            .collect();
    }
    let finish = match reply.stop {
        Stop::CutOff => "length",
        Stop::Refused(_) => "content_filter",
        _ if reply.tools.is_empty() => "stop",
        _ => "tool_calls",
    };
    let usage = json!({ "prompt_tokens": usage.prompt(), "completion_tokens": usage.output, "total_tokens": usage.total(), "prompt_tokens_details": { "cached_tokens": usage.cache_read } });
    let base = |object: &str| json!({ "id": format!("chatcmpl-{id}"), "object": object, "created": 0, "model": model });
    let chunk = |delta: Json, finish: Option<&str>| {
        with(
            &base("chat.completion.chunk"),
            json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] }),
        )
    };
    // Usage rides on a chunk that has a choice, since a program that did not ask for it may not expect one without.
    let events = vec![chunk(delta, None), with(&chunk(json!({}), Some(finish)), json!({ "usage": usage }))];
    (
        with(
            &base("chat.completion"),
            json!({ "choices": [{ "index": 0, "message": message, "finish_reason": finish }], "usage": usage }),
        ),
        events,
    )
}

fn responses(id: &str, model: &str, reply: &Reply, usage: &Usage) -> Forms {
    let native = reply.native.as_ref().map(JsonText::parse).unwrap_or_default();
    let plain = || {
        let part = json!({ "type": "output_text", "text": reply.text, "annotations": [] });
        let said = json!({ "type": "message", "id": format!("msg_{id}"), "role": "assistant", "status": "completed", "content": [part] });
        let call = |call: &ToolCall| json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments(call), "status": "completed" });
        (!reply.text.is_empty()).then_some(said).into_iter().chain(reply.tools.iter().map(call)).collect()
    };
    let items: Vec<Json> = native["output"].as_array().cloned().unwrap_or_else(plain);
    let start = json!({
        "id": native["id"].as_str().map_or_else(|| format!("resp_{id}"), str::to_owned), "object": "response", "created_at": 0, "model": model,
        "status": "in_progress", "output": [], "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    });
    let mut events = vec![json!({ "type": "response.created", "response": start })];
    for (index, item) in items.iter().enumerate() {
        let at = |kind: &str, more: Json| {
            with(&json!({ "type": format!("response.{kind}"), "output_index": index, "item_id": item["id"] }), more)
        };
        let emptied = match item["type"].as_str() {
            Some("message") => json!({ "content": [], "status": "in_progress" }),
            Some("function_call") => json!({ "arguments": "" }),
            _ => json!({}),
        };
        events.push(at("output_item.added", json!({ "item": with(item, emptied) })));
        for (place, part) in item["content"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .filter(|(_, part)| part["type"] == "output_text")
        {
            events.push(at(
                "content_part.added",
                json!({ "content_index": place, "part": with(part, json!({ "text": "" })) }),
            ));
            events.push(at(
                "output_text.delta",
                json!({ "content_index": place, "delta": part["text"], "logprobs": [] }),
            ));
            events
                .push(at("output_text.done", json!({ "content_index": place, "text": part["text"], "logprobs": [] })));
            events.push(at("content_part.done", json!({ "content_index": place, "part": part })));
        }
        if item["type"] == "function_call" {
            events.push(at("function_call_arguments.delta", json!({ "delta": item["arguments"] })));
            events.push(at(
                "function_call_arguments.done",
                json!({ "name": item["name"], "arguments": item["arguments"] }),
            ));
        }
        events.push(at("output_item.done", json!({ "item": item })));
    }
    let usage = json!({
        "input_tokens": usage.prompt(), "output_tokens": usage.output, "total_tokens": usage.total(),
        "input_tokens_details": { "cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write }, "output_tokens_details": { "reasoning_tokens": 0 },
    });
    let (status, details) = if reply.stop == Stop::CutOff {
        ("incomplete", json!({ "reason": "max_output_tokens" }))
    } else {
        ("completed", Json::Null)
    };
    let whole =
        with(&start, json!({ "status": status, "incomplete_details": details, "output": items, "usage": usage }));
    events.push(json!({ "type": format!("response.{status}"), "response": whole }));
    (
        whole,
        events.iter().enumerate().map(|(number, event)| with(event, json!({ "sequence_number": number }))).collect(),
    )
}
