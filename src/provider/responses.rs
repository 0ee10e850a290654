//! OpenAI Responses, used without stored state.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::decoder::{MOST_PARTS, Partial, Reading, arguments, count, input_object, text_of, unreadable};
use super::{faults, object, some};
use crate::config::Usage;
use crate::run::{Fault, KeptReply, Request, Stop, ToolCall, Turn};

fn message(role: &str, content: &str) -> Json {
    object([("role", role.into()), ("content", content.into())])
}

/// A reply as input items: the provider's own where its reasoning may go back, and otherwise plain ones.
fn assistant(reply: &KeptReply, as_it_came: bool) -> Vec<Json> {
    let call = |call: &ToolCall| json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": input_object(call).to_string() });
    let Some(Json::Array(mut items)) = reply.native().filter(|_| as_it_came).map(|native| native.field("output"))
    else {
        let said = (!reply.text().trim().is_empty()).then(|| message("assistant", reply.text()));
        return said.into_iter().chain(reply.tools().iter().map(call)).collect();
    };
    for (item, call) in items.iter_mut().filter(|item| item["type"] == "function_call").zip(reply.tools()) {
        item["call_id"] = call.id.as_str().into();
    }
    // Reasoning with nothing after it is refused.
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    items
}

pub(super) fn encode(request: &Request, model: &str) -> Json {
    let items = |turn: &Turn| match turn {
        Turn::User(text) => vec![message("user", text)],
        Turn::Assistant { reply, same_provider, bound } => assistant(reply, *same_provider && *bound),
        Turn::Results(results) => Vec::from_iter(results.iter().map(|result| {
            let output = format!("{}{}", if result.failed { "Error: " } else { "" }, result.text);
            object([
                ("type", "function_call_output".into()),
                ("call_id", result.id.as_str().into()),
                ("output", output.into()),
            ])
        })),
    };
    let function = |tool: &crate::run::ToolSpec| json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.input, "strict": false });
    let searches = (request.searches > 0).then_some(request.searches);
    object([
        ("model", model.into()),
        ("stream", true.into()),
        ("store", false.into()),
        ("max_output_tokens", request.max_tokens.into()),
        ("temperature", request.temperature.into()),
        ("reasoning", request.effort.as_ref().map(|effort| json!({ "effort": effort, "summary": "auto" })).into()),
        ("max_tool_calls", searches.into()),
        (
            "tools",
            some(request.tools.iter().map(function).chain(searches.map(|_| json!({ "type": "web_search" }))).collect()),
        ),
        ("instructions", Some(request.system.as_str()).filter(|system| !system.trim().is_empty()).into()),
        ("input", request.turns.iter().flat_map(items).collect()),
    ])
}

#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    delta: Option<&'a serde_json::value::RawValue>,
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

    fn finish(&mut self, keeps_native: bool) -> (Vec<ToolCall>, Option<Json>) {
        let call = |item: &Json| {
            let (id, name) = (text_of(&item["call_id"]).to_owned(), text_of(&item["name"]).to_owned());
            ToolCall { id, name, input: arguments(text_of(&item["arguments"])), ..ToolCall::default() }
        };
        let tools = self.items.iter().filter(|item| item["type"] == "function_call").map(call).collect();
        let says_more =
            |item: &Json| !["message", "function_call"].contains(&text_of(&item["type"])) || !item["phase"].is_null();
        let keep = keeps_native || self.items.iter().any(says_more);
        (tools, keep.then(|| object([("id", self.id.take()), ("output", std::mem::take(&mut self.items).into())])))
    }
}
