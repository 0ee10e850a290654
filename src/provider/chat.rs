//! OpenAI-compatible Chat Completions, with the ways in which its many servers differ.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::decoder::{MOST_PARTS, Partial, Reading, arguments, count, input_object, text_of, unreadable};
use super::faults;
use super::part::{Part, json, message, object, peek, some};
use crate::config::{Provider, Usage};
use crate::run::{Fault, FaultKind, JsonText, KeptReply, Request, Stop, ToolCall, Turn};

/// What a reply keeps of the provider's own form.
#[derive(Default, Deserialize)]
struct Native<'a> {
    #[serde(default)]
    reasoning_content: bool,
    #[serde(borrow)]
    reasoning_details: Option<&'a RawValue>,
}

fn assistant<'a>(reply: &'a KeptReply, same_provider: bool, bound: bool, provider: &Provider) -> Part<'a> {
    let native: Native = reply.native().filter(|_| same_provider).map(|native| peek(native.raw())).unwrap_or_default();
    let call = |call: &'a ToolCall| {
        let function = object([("name", call.name.as_str().into()), ("arguments", input_object(call).get().into())]);
        let extra = call.extra.as_ref().filter(|_| same_provider).map(|extra| Part::Raw(extra.raw()));
        object([
            ("id", call.id.as_str().into()),
            ("type", "function".into()),
            ("function", function),
            ("extra_content", extra.into()),
        ])
    };
    // These two refuse a history without the field, whoever wrote it. Their reasoning is not signed, so no edit unbinds it.
    let demands_reasoning = ["deepseek", "kimi"].contains(&provider.name.as_str()).then_some("");
    let reasoning = native.reasoning_content.then_some(reply.thinking()).or(demands_reasoning);
    object([
        ("role", "assistant".into()),
        ("content", (**reply.text()).into()),
        ("reasoning_content", reasoning.into()),
        ("reasoning_details", native.reasoning_details.filter(|_| bound).map(Part::Raw).into()),
        ("tool_calls", some(reply.tools().iter().map(call))),
    ])
}

pub(super) fn encode<'a>(request: &'a Request, model: &'a str, provider: &'a Provider) -> Part<'a> {
    let system = Some(request.system.as_str()).filter(|system| !system.trim().is_empty());
    let mut messages = Vec::from_iter(system.map(|system| message("system", system)));
    // Many chat templates refuse two user messages in a row, so those are joined.
    let mut said: Option<Cow<str>> = None;
    let user = |text| message("user", Part::Text(text));
    for turn in &request.turns {
        match turn {
            Turn::User(text) => {
                said = Some(said.map_or((**text).into(), |before| format!("{before}\n\n{text}").into()))
            }
            Turn::Assistant { reply, .. } if reply.text().trim().is_empty() && reply.tools().is_empty() => {}
            Turn::Assistant { reply, same_provider, bound } => {
                messages.extend(said.take().map(user));
                messages.push(assistant(reply, *same_provider, *bound, provider))
            }
            Turn::Results(results) => messages.extend(results.iter().map(|result| {
                let (id, content) = (result.id.as_str().into(), Part::Text(result.marked_text()));
                object([("role", "tool".into()), ("tool_call_id", id), ("content", content)])
            })),
        }
    }
    messages.extend(said.map(user));
    let tool = |tool: &'a crate::run::ToolSpec| {
        let function = object([
            ("name", tool.name.as_str().into()),
            ("description", tool.description.as_str().into()),
            ("parameters", Part::Tree(&tool.input)),
        ]);
        object([("type", "function".into()), ("function", function)])
    };
    // A grammar for the reply would leave the model no way to call a tool.
    let schema = request.schema.as_ref().filter(|_| provider.json_schema && request.tools.is_empty());
    let format =
        schema.map(|schema| json!({ "type": "json_schema", "json_schema": { "name": "reply", "schema": schema } }));
    object([
        ("model", model.into()),
        ("stream", json(true)),
        ("stream_options", object([("include_usage", json(true))])),
        (&provider.max_tokens_field, json(request.max_tokens)),
        ("temperature", json(request.temperature)),
        ("reasoning_effort", request.effort.as_deref().into()),
        ("response_format", json(format)),
        ("tools", some(request.tools.iter().map(tool))),
        ("messages", Part::List(messages)),
    ])
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Json>>,
    x_groq: Option<Box<Json>>,
    error: Option<Box<Json>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Change<'a>>,
    finish_reason: Option<String>,
    usage: Option<Box<Json>>,
    error: Option<Box<Json>>,
}

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    refusal: Option<String>,
    reasoning_details: Option<Vec<Json>>,
    tool_calls: Option<Vec<Json>>,
    extra_content: Option<Box<Json>>,
}

/// Text, or Mistral's list of parts. Read by hand because this is the field that nearly every event holds.
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Json>),
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Content<'de>;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("text or a list of parts")
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(Content::Text(text.into()))
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Content::Text(text.to_owned().into()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, parts: A) -> Result<Self::Value, A::Error> {
                Deserialize::deserialize(serde::de::value::SeqAccessDeserializer::new(parts)).map(Content::Parts)
            }
        }

        deserializer.deserialize_any(Either)
    }
}

#[derive(Default)]
struct OpenCall {
    index: Option<u64>,
    call: ToolCall,
    arguments: String,
}

#[derive(Default)]
pub(super) struct Reader {
    calls: Vec<OpenCall>,
    details: Vec<serde_json::Map<String, Json>>,
    signature: Option<Json>,
    refusal: String,
    has_reasoning_content: bool,
}

fn count_usage(usage: &Json, partial: &mut Partial) {
    if !usage["prompt_tokens"].is_u64() {
        return;
    }
    let (prompt, details) = (count(&usage["prompt_tokens"]), &usage["prompt_tokens_details"]);
    let cached = [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]].map(count);
    let (cache_read, cache_write) = (cached.into_iter().max().unwrap_or(0), count(&details["cache_write_tokens"]));
    // Gemini leaves thinking out of the completion, but not out of the total.
    let output = count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]).saturating_sub(prompt));
    partial.usage = Some(Usage {
        input: prompt.saturating_sub(cache_read + cache_write),
        cache_read,
        cache_write,
        output,
        searches: 0,
    });
    partial.charged = usage["cost"].as_f64();
}

impl Reader {
    fn change(&mut self, change: Change, partial: &mut Partial) -> Result<(), Fault> {
        match change.content {
            Some(Content::Text(text)) => partial.delta.text.push_str(&text),
            Some(Content::Parts(parts)) => parts.iter().for_each(|part| {
                partial.delta.text.push_str(text_of(&part["text"]));
                partial
                    .delta
                    .thinking
                    .extend(part["thinking"].as_array().into_iter().flatten().map(|piece| text_of(&piece["text"])));
            }),
            None => {}
        }
        self.has_reasoning_content |= change.reasoning_content.is_some();
        partial.delta.thinking.extend(change.reasoning_content.filter(|text| !text.is_empty()).or(change.reasoning));
        self.refusal.extend(change.refusal);
        self.signature = change.extra_content.map(|extra| *extra).or(self.signature.take());
        change.reasoning_details.into_iter().flatten().for_each(|detail| self.detail(detail));
        change.tool_calls.into_iter().flatten().for_each(|piece| self.call(&piece, partial));
        if self.calls.len() + self.details.len() > MOST_PARTS {
            Err(unreadable("it has too many parts"))
        } else {
            Ok(())
        }
    }

    fn detail(&mut self, piece: Json) {
        let Json::Object(piece) = piece else { return };
        let continues = |known: &&mut serde_json::Map<String, Json>| {
            ["index", "type"].iter().all(|field| known.get(*field) == piece.get(*field)) && !known.contains_key("data")
        };
        let Some(known) = self.details.iter_mut().rev().find(continues) else { return self.details.push(piece) };
        for (field, value) in piece {
            match (known.get_mut(&field), value) {
                (Some(Json::String(so_far)), Json::String(more)) if field == "text" || field == "summary" => {
                    so_far.push_str(&more)
                }
                (_, Json::Null) => {}
                (_, value) => drop(known.insert(field, value)),
            }
        }
    }

    fn call(&mut self, piece: &Json, partial: &mut Partial) {
        let (index, id, name) = (piece["index"].as_u64(), text_of(&piece["id"]), text_of(&piece["function"]["name"]));
        // Gemini sends no index, or the same one for every call, so a new id or a second name also opens a call.
        let is_same = |open: &OpenCall| match (id, open.call.id.as_str()) {
            ("", _) | (_, "") => {
                name.is_empty()
                    || open.call.name.is_empty()
                    || (index.is_some()
                        && name == open.call.name
                        && serde_json::from_str::<Json>(&open.arguments).is_err())
            }
            (id, known) => id == known,
        };
        let latest = self.calls.iter().rposition(|open| index.is_none() || open.index == index);
        let place = latest.filter(|place| is_same(&self.calls[*place])).unwrap_or_else(|| {
            self.calls.push(OpenCall { index, ..OpenCall::default() });
            partial.delta.calling.extend(["\n", name, " "]);
            self.calls.len() - 1
        });
        let open = &mut self.calls[place];
        for (field, given) in [(&mut open.call.id, id), (&mut open.call.name, name)] {
            if field.is_empty() {
                field.push_str(given);
            }
        }
        let more = match &piece["function"]["arguments"] {
            whole @ Json::Object(_) => Cow::Owned(whole.to_string()),
            fragment => text_of(fragment).into(),
        };
        open.arguments.push_str(&more);
        partial.delta.calling.push_str(&more);
        open.call.extra = piece
            .get("extra_content")
            .filter(|extra| !extra.is_null())
            .cloned()
            .map(JsonText::from)
            .or(open.call.extra.take());
    }

    fn stop(&self, reason: &str) -> Result<Stop, Fault> {
        Ok(match reason {
            "error" | "insufficient_system_resource" => {
                return Err(Fault::new(FaultKind::Passing, format!("the reply ended with `{reason}`")));
            }
            "length" | "model_length" | "max_tokens" => Stop::CutOff,
            _ if reason.starts_with("content_filter") => Stop::Refused("a content filter stopped it".to_owned()),
            _ if !self.refusal.is_empty() => Stop::Refused(self.refusal.clone()),
            _ => Stop::Whole,
        })
    }
}

impl Reading for Reader {
    fn event(&mut self, data: &str, partial: &mut Partial) -> Result<(), Fault> {
        if data.trim_end() == "[DONE]" {
            partial.closed = true;
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_str(data).map_err(unreadable)?;
        chunk.x_groq.inspect(|extra| count_usage(&extra["usage"], partial));
        chunk.usage.inspect(|usage| count_usage(usage, partial));
        if let Some(error) = chunk.error {
            return Err(faults::in_stream(&error));
        }
        for choice in chunk.choices.into_iter().flatten().filter(|choice| choice.index.unwrap_or(0) == 0) {
            if let Some(error) = choice.error {
                return Err(faults::in_stream(&error));
            }
            choice.usage.inspect(|usage| count_usage(usage, partial));
            choice.delta.map_or(Ok(()), |change| self.change(change, partial))?;
            // A later chunk's `stop` must not make a cut-off reply whole.
            if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
                let stop = self.stop(&reason)?;
                partial.stop = partial.stop.take().filter(|earlier| *earlier != Stop::Whole).or(Some(stop));
            }
        }
        Ok(())
    }

    fn whole(&mut self, body: Json, partial: &mut Partial) -> Result<(), Fault> {
        let choice = &body["choices"][0];
        let mut change = Change::deserialize(&choice["message"]).map_err(unreadable)?;
        for (call, index) in change.tool_calls.iter_mut().flatten().filter_map(Json::as_object_mut).zip(0..) {
            call.insert("index".to_owned(), index.into());
        }
        self.change(change, partial)?;
        count_usage(&body["usage"], partial);
        partial.stop = Some(self.stop(text_of(&choice["finish_reason"]))?);
        Ok(())
    }

    fn finish(&mut self, keeps_native: bool) -> (Vec<ToolCall>, Option<JsonText>) {
        let as_written = self.calls.iter().filter(|_| keeps_native).map(|open| open.arguments.as_str().into());
        let has_native =
            self.has_reasoning_content || !self.details.is_empty() || (keeps_native && !self.calls.is_empty());
        let native = has_native.then(|| {
            JsonText::of(&object([
                ("reasoning_content", json(self.has_reasoning_content)),
                ("reasoning_details", some(self.details.drain(..).map(json))),
                ("arguments", some(as_written)),
            ]))
        });
        let mut tools: Vec<ToolCall> = self
            .calls
            .drain(..)
            .map(|open| ToolCall { input: arguments(&open.arguments).into(), ..open.call })
            .collect();
        if let Some(first) = tools.first_mut().filter(|first| first.extra.is_none()) {
            first.extra = self.signature.take().map(JsonText::from);
        }
        (tools, native)
    }
}
