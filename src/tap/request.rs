//! Reads a program's request in any of the three protocols, and writes a person's edits into it.

use serde_json::{Value as Json, json};

use crate::config::Protocol;
use crate::run::{Amendment, Gist, ToolResult};
use crate::text::tokens;

/// What the tap needs to know of a request.
#[derive(Debug, Default)]
pub(super) struct Inspected {
    pub model: String,
    pub streams: bool,
    pub system: String,
    pub tools: Vec<String>,
    /// The text of each message that is not the system prompt.
    pub texts: Vec<String>,
    pub prompt: Option<String>,
    pub results: Vec<ToolResult>,
    pub gist: Gist,
}

fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a message's content, which is a string or a list of parts.
fn text_in(content: &Json) -> String {
    content.as_str().map_or_else(
        || list(content).iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
        str::to_owned,
    )
}

fn is_system(message: &Json) -> bool {
    message["role"] == "system" || message["role"] == "developer"
}

fn conversation_key(protocol: Protocol) -> &'static str {
    if protocol == Protocol::Responses { "input" } else { "messages" }
}

fn results_in(message: &Json) -> Vec<ToolResult> {
    let result = |id: &Json, content: &Json, failed: bool| {
        Some(ToolResult { id: id.as_str()?.to_owned(), text: text_in(content).into(), failed })
    };
    let in_blocks = list(&message["content"])
        .iter()
        .filter_map(|block| result(&block["tool_use_id"], &block["content"], block["is_error"] == true));
    let as_item = result(&message["call_id"], &message["output"], false).filter(|_| message.get("output").is_some());
    in_blocks.chain(result(&message["tool_call_id"], &message["content"], false)).chain(as_item).collect()
}

/// Takes out of a reply what says nothing, and may differ between a provider's form of it and a reused one's.
fn tidy_echo(json: &mut Json) {
    json.as_array_mut().into_iter().flatten().for_each(tidy_echo);
    let Some(fields) = json.as_object_mut() else { return };
    let is_message = fields.contains_key("role");
    fields.retain(|name, value| {
        let is_empty = value.is_null() || *value == "" || value.as_array().is_some_and(Vec::is_empty);
        !(is_empty || name == "status" || (is_message && name == "id"))
    });
    fields.iter_mut().filter(|(name, _)| *name != "input").for_each(|(_, value)| tidy_echo(value));
    fields.sort_keys();
}

/// A digest of a body that does not depend on how the program's client echoes earlier replies.
fn digest(protocol: Protocol, mut body: Json) -> u64 {
    let is_echo = |item: &&mut Json| {
        item["role"] == "assistant" || item["type"] == "function_call" || item["type"] == "reasoning"
    };
    body[conversation_key(protocol)].as_array_mut().into_iter().flatten().filter(is_echo).for_each(tidy_echo);
    xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(&body).unwrap_or_default())
}

/// `None` for a body that is no model request.
pub(super) fn inspect(protocol: Protocol, body: &str) -> Option<Inspected> {
    let body: Json = serde_json::from_str(body).ok().filter(|body: &Json| body["background"] != true)?;
    let conversation = body.get(conversation_key(protocol))?;
    let alone = conversation.as_str().map(|text| json!({ "role": "user", "content": text }));
    let messages = || list(conversation).iter().chain(&alone);
    let systems = [&body["system"], &body["instructions"]]
        .into_iter()
        .chain(messages().filter(|message| is_system(message)).map(|message| &message["content"]));
    let results: Vec<ToolResult> = messages().flat_map(results_in).collect();
    let said = messages()
        .filter(|message| !is_system(message) && message["role"] != "tool")
        .map(|message| text_in(&message["content"]));
    let tool_name = |tool: &Json| {
        [&tool["function"]["name"], &tool["name"], &tool["type"]].into_iter().find_map(Json::as_str).map(str::to_owned)
    };
    let cap =
        ["max_tokens", "max_completion_tokens", "max_output_tokens"].into_iter().find_map(|name| body[name].as_u64());
    let mut inspected = Inspected {
        model: body["model"].as_str()?.to_owned(),
        streams: body["stream"] == true,
        system: systems.map(text_in).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n"),
        tools: list(&body["tools"]).iter().filter_map(tool_name).collect(),
        texts: said.chain(results.iter().map(|result| result.text.to_string())).collect(),
        prompt: messages()
            .last()
            .filter(|last| last["role"] == "user")
            .map(|last| text_in(&last["content"]))
            .filter(|text| !text.is_empty()),
        results,
        gist: Gist::default(),
    };
    inspected.gist = Gist {
        max_tokens: cap.and_then(|cap| cap.try_into().ok()),
        system_tokens: tokens(&inspected.system),
        tool_tokens: body.get("tools").map_or(0, |tools| tokens(&tools.to_string())),
        digest: digest(protocol, body),
    };
    Some(inspected)
}

/// A request's system prompt, and its last message.
pub fn editable(protocol: Protocol, body: &str) -> Option<(String, String)> {
    inspect(protocol, body).map(|request| {
        (
            request.system,
            request.prompt.or(request.results.last().map(|last| last.text.to_string())).unwrap_or_default(),
        )
    })
}

/// Replaces the text of a message, and keeps its images and other parts.
fn set_text(content: &mut Json, text: &str) {
    let Some(parts) = content.as_array_mut() else { return *content = text.into() };
    match parts.iter().position(|part| part["text"].is_string()) {
        Some(first) => {
            parts[first]["text"] = text.into();
            let mut index = 0..;
            parts.retain(|part| index.next() == Some(first) || !part["text"].is_string());
        }
        None => match parts.iter_mut().rev().find(|part| part["type"] == "tool_result") {
            Some(result) => result["content"] = text.into(),
            None => *content = text.into(),
        },
    }
}

pub fn amend(protocol: Protocol, body: &str, amendment: Amendment) -> String {
    let Ok(mut json @ Json::Object(_)) = serde_json::from_str(body) else { return body.to_owned() };
    let key = conversation_key(protocol);
    amendment.model.inspect(|model| json["model"] = (*model).into());
    if let Some(prompt) = amendment.prompt {
        match json[key].as_array_mut().and_then(|messages| messages.last_mut()).filter(|last| last.is_object()) {
            Some(last) if last.get("output").is_some() => last["output"] = prompt.into(),
            Some(last) => set_text(&mut last["content"], prompt),
            None => json[key] = prompt.into(),
        }
    }
    if let Some(system) = amendment.system {
        json[key].as_array_mut().into_iter().for_each(|messages| messages.retain(|message| !is_system(message)));
        match (protocol, json[key].as_array_mut()) {
            (Protocol::Chat, Some(messages)) => messages.insert(0, json!({ "role": "system", "content": system })),
            (Protocol::Anthropic, messages) => {
                // Thinking is bound to the system prompt that preceded it.
                let contents =
                    messages.into_iter().flatten().filter_map(|message| message.get_mut("content")?.as_array_mut());
                contents.for_each(|blocks| {
                    blocks.retain(|block| block["type"] != "thinking" && block["type"] != "redacted_thinking")
                });
                json["system"] = system.into();
            }
            _ => json["instructions"] = system.into(),
        }
    }
    json.to_string()
}
