//! OpenAI Responses, used without stored state.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::decoder::{MOST_PARTS, Partial, Reading, arguments, count, input_object, text_of, unreadable};
use super::faults;
use super::part::{Part, json, kind, message, object, peek, some};
use crate::config::Usage;
use crate::run::{Fault, JsonText, KeptReply, Request, Stop, ToolCall, Turn};

/// A reply as input items: the provider's own where its reasoning may go back, and otherwise plain ones.
fn assistant<'a>(reply: &'a KeptReply, as_it_came: bool) -> Vec<Part<'a>> {
    #[derive(Default, Deserialize)]
    struct Native<'a> {
        #[serde(borrow)]
        output: Option<Vec<&'a RawValue>>,
    }
    let call = |call: &'a ToolCall| {
        object([
            ("type", "function_call".into()),
            ("call_id", call.id.as_str().into()),
            ("name", call.name.as_str().into()),
            ("arguments", input_object(call).get().into()),
        ])
    };
    let Some(mut items) = reply.native().filter(|_| as_it_came).and_then(|native| peek::<Native>(native.raw()).output)
    else {
        let said = (!reply.text().trim().is_empty()).then(|| message("assistant", &**reply.text()));
        return said.into_iter().chain(reply.tools().iter().map(call)).collect();
    };
    // Reasoning with nothing after it is refused.
    while items.pop_if(|item| kind(item) == "reasoning").is_some() {}
    let mut calls = reply.tools().iter();
    let with_our_id = |item| match (kind(item) == "function_call").then(|| calls.next()).flatten() {
        Some(call) => {
            let mut item: serde_json::Map<String, Json> = peek(item);
            item.insert("call_id".to_owned(), call.id.as_str().into());
            json(item)
        }
        None => Part::Raw(item),
    };
    items.into_iter().map(with_our_id).collect()
}

pub(super) fn encode<'a>(request: &'a Request, model: &'a str) -> Part<'a> {
    let items = |turn: &'a Turn| match turn {
        Turn::User(text) => vec![message("user", &**text)],
        Turn::Assistant { reply, same_provider, bound } => assistant(reply, *same_provider && *bound),
        Turn::Results(results) => Vec::from_iter(results.iter().map(|result| {
            let (id, output) = (result.id.as_str().into(), Part::Text(result.marked_text()));
            object([("type", "function_call_output".into()), ("call_id", id), ("output", output)])
        })),
    };
    let function = |tool: &'a crate::run::ToolSpec| {
        object([
            ("type", "function".into()),
            ("name", tool.name.as_str().into()),
            ("description", tool.description.as_str().into()),
            ("parameters", Part::Tree(&tool.input)),
            ("strict", json(false)),
        ])
    };
    let searches = (request.searches > 0).then_some(request.searches);
    let search = searches.map(|_| object([("type", "web_search".into())]));
    object([
        ("model", model.into()),
        ("stream", json(true)),
        ("store", json(false)),
        ("max_output_tokens", json(request.max_tokens)),
        ("temperature", json(request.temperature)),
        (
            "reasoning",
            request
                .effort
                .as_deref()
                .map(|effort| object([("effort", effort.into()), ("summary", "auto".into())]))
                .into(),
        ),
        ("max_tool_calls", json(searches)),
        ("tools", some(request.tools.iter().map(function).chain(search))),
        ("instructions", Some(request.system.as_str()).filter(|system| !system.trim().is_empty()).into()),
        ("input", Part::List(request.turns.iter().flat_map(items).collect())),
    ])
}

#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    item: Option<Box<Json>>,
    response: Option<Box<Json>>,
    error: Option<serde::de::IgnoredAny>,
}

#[derive(Default)]
pub(super) struct Reader {
    id: Json,
    items: Vec<Json>,
    has_streamed_text: bool,
}

impl Reader {
    fn parts<'r>(&'r self, field: &'r str) -> impl Iterator<Item = &'r Json> {
        self.items.iter().flat_map(move |item| item[field].as_array().into_iter().flatten())
    }
}

impl Reading for Reader {
    fn event(&mut self, data: &str, partial: &mut Partial) -> Result<(), Fault> {
        if data == "[DONE]" {
            return Ok(());
        }
        let event: StreamEvent = serde_json::from_str(data).map_err(unreadable)?;
        if event.kind == "error" || event.error.is_some() {
            return Err(faults::in_stream(&serde_json::from_str(data).map_err(unreadable)?));
        }
        let delta = || serde_json::from_str::<String>(event.delta.map_or("\"\"", |raw| raw.get())).map_err(unreadable);
        match event.kind.trim_start_matches("response.") {
            "output_text.delta" => {
                self.has_streamed_text = true;
                partial.delta.text.push_str(&delta()?);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => partial.delta.thinking.push_str(&delta()?),
            "reasoning_summary_part.done" => partial.delta.thinking.push_str("\n\n"),
            "function_call_arguments.delta" => partial.delta.calling.push_str(&delta()?),
            "output_item.added" => {
                if let Some(name) = event.item.as_ref().and_then(|item| item["name"].as_str()) {
                    partial.delta.calling.extend(["\n", name, " "]);
                }
            }
            "output_item.done" if self.items.len() == MOST_PARTS => return Err(unreadable("it has too many items")),
            "output_item.done" => self.items.extend(event.item.map(|item| *item).filter(Json::is_object)),
            ending @ ("completed" | "incomplete" | "failed") => {
                let mut response =
                    event.response.map(|response| *response).filter(Json::is_object).unwrap_or(json!({}));
                response["status"] = ending.into();
                self.whole(response, partial)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, response: Json, partial: &mut Partial) -> Result<(), Fault> {
        partial.closed = true;
        if self.items.is_empty() {
            self.items
                .extend(response["output"].as_array().into_iter().flatten().filter(|item| item.is_object()).cloned());
            partial.delta.thinking.extend(self.parts("summary").map(|part| text_of(&part["text"])));
        }
        if !std::mem::replace(&mut self.has_streamed_text, true) {
            let said = self.parts("content").filter(|part| part["type"] == "output_text");
            partial.delta.text.extend(said.map(|part| text_of(&part["text"])));
        }
        self.id = response["id"].clone();
        let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
        let (cache_read, cache_write) = (count(&details["cached_tokens"]), count(&details["cache_write_tokens"]));
        let searches = self.items.iter().filter(|item| item["type"] == "web_search_call").count() as u64;
        let input = count(&usage["input_tokens"]).saturating_sub(cache_read + cache_write);
        partial.usage = usage.is_object().then(|| Usage {
            input,
            cache_read,
            cache_write,
            output: count(&usage["output_tokens"]),
            searches,
        });
        let refusal = self.parts("content").find_map(|part| part["refusal"].as_str());
        partial.stop =
            Some(match (text_of(&response["status"]), text_of(&response["incomplete_details"]["reason"]), refusal) {
                ("incomplete", "content_filter", _) => Stop::Refused("a content filter stopped it".to_owned()),
                ("incomplete", ..) => Stop::CutOff,
                ("completed", _, Some(why)) => Stop::Refused(why.to_owned()),
                ("completed", ..) if self.items.iter().any(|item| item["status"] == "incomplete") => Stop::CutOff,
                ("completed", ..) => Stop::Whole,
                _ if response["error"].is_null() => return Err(unreadable("it did not complete, and gives no reason")),
                _ => return Err(faults::in_stream(&response)),
            });
        Ok(())
    }

    fn finish(&mut self, keeps_native: bool) -> (Vec<ToolCall>, Option<JsonText>) {
        let call = |item: &Json| {
            let (id, name) = (text_of(&item["call_id"]).to_owned(), text_of(&item["name"]).to_owned());
            ToolCall { id, name, input: arguments(text_of(&item["arguments"])).into(), ..ToolCall::default() }
        };
        let tools = self.items.iter().filter(|item| item["type"] == "function_call").map(call).collect();
        let says_more =
            |item: &Json| !["message", "function_call"].contains(&text_of(&item["type"])) || !item["phase"].is_null();
        let keep = keeps_native || self.items.iter().any(says_more);
        (
            tools,
            keep.then(|| {
                JsonText::of(&object([("id", json(self.id.take())), ("output", json(std::mem::take(&mut self.items)))]))
            }),
        )
    }
}
