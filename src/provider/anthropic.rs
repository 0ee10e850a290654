//! Anthropic Messages.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::decoder::{MOST_PARTS, Partial, Reading, arguments, count, input_object, text_of, unreadable};
use super::faults;
use super::part::{Part, json, kind, message, object, peek, some};
use crate::config::Usage;
use crate::run::{Fault, JsonText, KeptReply, Request, Stop, ToolCall, ToolResult, Turn};

/// Models from the fifth generation on think by default, and show nothing of it unless asked.
fn thinks_unseen(model: &str) -> bool {
    let generation = model.strip_prefix("claude-").and_then(|rest| rest.split('-').nth(1)?.parse::<u32>().ok());
    generation.is_some_and(|generation| generation >= 5) && !model.starts_with("claude-3")
}

/// Another provider's ids may hold characters that this one refuses.
fn legal_id(id: &str) -> Part<'_> {
    let is_refused = |c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c);
    if id.contains(is_refused) { id.replace(is_refused, "_").into() } else { id.into() }
}

fn text_block(text: &str) -> Part<'_> {
    object([("type", "text".into()), ("text", text.into())])
}

fn assistant<'a>(reply: &'a KeptReply, same_provider: bool, bound: bool) -> Vec<Part<'a>> {
    #[derive(Default, Deserialize)]
    struct Text<'a> {
        #[serde(borrow)]
        text: Cow<'a, str>,
    }
    let call = |call: &'a ToolCall| {
        object([
            ("type", "tool_use".into()),
            ("id", legal_id(&call.id)),
            ("name", call.name.as_str().into()),
            ("input", Part::Raw(input_object(call))),
        ])
    };
    let mut calls = reply.tools().iter().map(call);
    let native: Option<Vec<&RawValue>> = reply.native().filter(|_| same_provider).and_then(|native| peek(native.raw()));
    let keep = |block| match kind(block) {
        "thinking" | "redacted_thinking" if !bound => None,
        "text" if peek::<Text>(block).text.trim().is_empty() => None,
        "tool_use" => calls.next(),
        _ => Some(Part::Raw(block)),
    };
    let mut blocks: Vec<Part> = match native {
        Some(blocks) => blocks.into_iter().filter_map(keep).collect(),
        None => Vec::from_iter((!reply.text().trim().is_empty()).then(|| text_block(reply.text()))),
    };
    blocks.extend(calls);
    blocks
}

fn result_block(result: &ToolResult) -> Part<'_> {
    let content = if result.text.trim().is_empty() { "(no output)" } else { &result.text };
    object([
        ("type", "tool_result".into()),
        ("tool_use_id", legal_id(&result.id)),
        ("content", content.into()),
        ("is_error", json(result.failed.then_some(true))),
    ])
}

pub(super) fn encode<'a>(request: &'a Request, model: &'a str) -> Part<'a> {
    let mut messages: Vec<(&str, Vec<Part>)> = Vec::new();
    for turn in &request.turns {
        let (role, mut blocks) = match turn {
            Turn::User(text) => ("user", vec![text_block(text)]),
            Turn::Assistant { reply, same_provider, bound } => ("assistant", assistant(reply, *same_provider, *bound)),
            Turn::Results(results) => ("user", results.iter().map(result_block).collect()),
        };
        match messages.last_mut() {
            Some((last, content)) if *last == role => content.append(&mut blocks),
            _ if blocks.is_empty() => {}
            _ => messages.push((role, blocks)),
        }
    }
    let cached = || object([("type", "ephemeral".into())]);
    let system = match request.system.as_str() {
        text if text.trim().is_empty() => Part::Nothing,
        text if request.shares_system => {
            some([object([("type", "text".into()), ("text", text.into()), ("cache_control", cached())])])
        }
        text => text.into(),
    };
    let own = request.tools.iter().map(|tool| {
        object([
            ("name", tool.name.as_str().into()),
            ("description", tool.description.as_str().into()),
            ("input_schema", Part::Tree(&tool.input)),
        ])
    });
    let search = (request.searches > 0).then(|| {
        object([
            ("type", "web_search_20250305".into()),
            ("name", "web_search".into()),
            ("max_uses", json(request.searches)),
        ])
    });
    let thinks = thinks_unseen(model) && request.temperature.is_none();
    object([
        ("model", model.into()),
        ("max_tokens", json(request.max_tokens)),
        ("stream", json(true)),
        ("temperature", json(request.temperature)),
        ("thinking", thinks.then(|| object([("type", "adaptive".into()), ("display", "summarized".into())])).into()),
        ("output_config", request.effort.as_deref().map(|effort| object([("effort", effort.into())])).into()),
        ("cache_control", request.continues.then(cached).into()),
        ("tools", some(own.chain(search))),
        ("system", system),
        (
            "messages",
            Part::List(messages.into_iter().map(|(role, blocks)| message(role, Part::List(blocks))).collect()),
        ),
    ])
}

#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    index: Option<usize>,
    #[serde(borrow)]
    delta: Option<Change<'a>>,
    content_block: Option<Box<Json>>,
    message: Option<Box<Json>>,
    usage: Option<Box<Json>>,
    error: Option<Box<Json>>,
}

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(borrow, default)]
    text: Cow<'a, str>,
    #[serde(borrow, default)]
    partial_json: Cow<'a, str>,
    #[serde(borrow, default)]
    thinking: Cow<'a, str>,
    signature: Option<String>,
    content: Option<String>,
    citation: Option<Box<Json>>,
    stop_reason: Option<String>,
    stop_details: Option<Box<Json>>,
}

/// A content block as it started, and the text, thinking or input that has been streamed for it.
struct Block {
    index: usize,
    start: serde_json::Map<String, Json>,
    streamed: String,
}

#[derive(Default)]
pub(super) struct Reader {
    blocks: Vec<Block>,
    usage: serde_json::Map<String, Json>,
}

impl Reader {
    fn open(&mut self, index: usize, block: Json, partial: &mut Partial) -> Result<(), Fault> {
        partial.delta.text.push_str(text_of(&block["text"]));
        partial.delta.thinking.push_str(text_of(&block["thinking"]));
        if text_of(&block["type"]).ends_with("tool_use") {
            partial.delta.calling.extend(["\n", text_of(&block["name"]), " "]);
        }
        match block {
            Json::Object(start) if self.blocks.len() < MOST_PARTS => {
                self.blocks.push(Block { index, start, streamed: String::new() })
            }
            _ => return Err(unreadable("a content block is no object, or there are too many")),
        }
        Ok(())
    }

    /// Counts are cumulative, so each replaces the one before.
    fn count(&mut self, usage: &Json, partial: &mut Partial) {
        let Some(fields) = usage.as_object() else { return };
        self.usage.extend(
            fields.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.clone(), value.clone())),
        );
        let usage = Json::Object(self.usage.clone());
        let read = |usage: &Json| Usage {
            input: count(&usage["input_tokens"]),
            cache_read: count(&usage["cache_read_input_tokens"]),
            cache_write: count(&usage["cache_creation_input_tokens"]),
            output: count(&usage["output_tokens"]),
            searches: count(&usage["server_tool_use"]["web_search_requests"]),
        };
        let mut total = read(&usage);
        let is_extra = |iteration: &&Json| ["compaction", "advisor_message"].contains(&text_of(&iteration["type"]));
        usage["iterations"].as_array().into_iter().flatten().filter(is_extra).for_each(|extra| total.add(&read(extra)));
        partial.usage = Some(total);
    }

    fn change(&mut self, index: usize, change: Change, partial: &mut Partial) -> Result<(), Fault> {
        let block = self.blocks.iter_mut().rev().find(|block| block.index == index);
        let block = block.ok_or_else(|| unreadable("a delta came for a block that never started"))?;
        partial.delta.text.push_str(&change.text);
        partial.delta.thinking.push_str(&change.thinking);
        partial.delta.calling.push_str(&change.partial_json);
        block.streamed.extend([&*change.text, &change.thinking, &change.partial_json]);
        for (field, more) in [("signature", change.signature), ("content", change.content)] {
            if let Some(more) = more {
                let before = block.start.get(field).map(text_of).unwrap_or_default();
                block.start.insert(field.to_owned(), format!("{before}{more}").into());
            }
        }
        if let Some(citation) = change.citation {
            match block.start.entry("citations").or_insert(Json::Null) {
                Json::Array(citations) => citations.push(*citation),
                other => *other = json!([citation]),
            }
        }
        Ok(())
    }
}

fn stop(reason: &str, details: &Json) -> Stop {
    match reason {
        "max_tokens" | "model_context_window_exceeded" => Stop::CutOff,
        "pause_turn" => Stop::Unfinished,
        "refusal" => Stop::Refused(
            details["explanation"].as_str().or(details["category"].as_str()).unwrap_or("no reason given").to_owned(),
        ),
        "end_turn" | "stop_sequence" | "tool_use" => Stop::Whole,
        other => Stop::Refused(format!("it stopped with `{other}`")),
    }
}

impl Reading for Reader {
    fn event(&mut self, data: &str, partial: &mut Partial) -> Result<(), Fault> {
        if data == "[DONE]" {
            return Ok(());
        }
        let event: StreamEvent = serde_json::from_str(data).map_err(unreadable)?;
        let index = event.index.unwrap_or_default();
        if let Some(error) = event.error {
            return Err(faults::in_stream(&error));
        }
        match (&*event.kind, event.delta) {
            ("content_block_delta", Some(change)) => self.change(index, change, partial)?,
            ("content_block_start", _) => self.open(index, *event.content_block.unwrap_or_default(), partial)?,
            ("message_start", _) => self.count(&event.message.unwrap_or_default()["usage"], partial),
            ("message_delta", Some(change)) => {
                self.count(&event.usage.unwrap_or_default(), partial);
                let details = change.stop_details.unwrap_or_default();
                partial.stop = change.stop_reason.map(|reason| stop(&reason, &details)).or(partial.stop.take());
            }
            ("message_stop", _) => partial.closed = true,
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: Json, partial: &mut Partial) -> Result<(), Fault> {
        for (index, block) in
            body["content"].as_array().ok_or_else(|| unreadable("it has no `content`"))?.iter().enumerate()
        {
            self.open(index, block.clone(), partial)?;
        }
        self.count(&body["usage"], partial);
        partial.stop = body["stop_reason"].as_str().map(|reason| stop(reason, &body["stop_details"]));
        Ok(())
    }

    fn finish(&mut self, keeps_native: bool) -> (Vec<ToolCall>, Option<JsonText>) {
        let complete = |Block { start, streamed, .. }: Block| {
            let mut block = Json::Object(start);
            match text_of(&block["type"]).to_owned().as_str() {
                _ if streamed.is_empty() => {}
                field @ ("text" | "thinking") => block[field] = format!("{}{streamed}", text_of(&block[field])).into(),
                _ => block["input"] = arguments(&streamed),
            }
            block
        };
        let blocks: Vec<Json> = self.blocks.drain(..).map(complete).collect();
        let call = |block: &Json| {
            let (id, name) = (text_of(&block["id"]).to_owned(), text_of(&block["name"]).to_owned());
            ToolCall { id, name, input: arguments(&block["input"].to_string()).into(), ..ToolCall::default() }
        };
        let tools = blocks.iter().filter(|block| block["type"] == "tool_use").map(call).collect();
        let says_more = blocks.iter().any(|block| block["type"] != "text" && block["type"] != "tool_use");
        (tools, (says_more || (keeps_native && blocks.len() > 1)).then(|| JsonText::of(&blocks)))
    }
}
