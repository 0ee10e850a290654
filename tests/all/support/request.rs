//! A request as a model server sees it, in any protocol, checked as a real provider would check it.

use serde_json::Value as Json;

#[derive(Clone, Debug)]
pub struct Request {
    pub body: Json,
    pub raw: String,
    pub headers: String,
    /// From "I am NAME" in the system prompt.
    pub agent: String,
    /// Counts this agent's requests, from 1.
    pub nth: usize,
    /// What was said to the model, tool results aside.
    pub said: Vec<String>,
    pub results: Vec<String>,
}

fn text(content: &Json) -> String {
    let parts = || content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str()).collect();
    content.as_str().map_or_else(parts, str::to_owned)
}

impl Request {
    pub fn new(raw: &str, earlier: &[Self]) -> Self {
        let body: Json = serde_json::from_str(raw).unwrap();
        let messages = body["messages"].as_array().or(body["input"].as_array()).unwrap();
        let (mut system, mut said, mut results) =
            (text(&body["system"]) + &text(&body["instructions"]), Vec::new(), Vec::new());
        let mut unanswered: Vec<&Json> = Vec::new();
        for message in messages {
            let blocks = || message["content"].as_array().into_iter().flatten();
            let answers = blocks().map(|block| (&block["tool_use_id"], &block["content"]));
            let answers = answers
                .chain([(&message["tool_call_id"], &message["content"]), (&message["call_id"], &message["output"])]);
            for (id, content) in answers.filter(|(id, content)| id.is_string() && !content.is_null()) {
                unanswered.remove(unanswered.iter().position(|open| *open == id).expect("a result with no call"));
                results.push(text(content));
            }
            match message["role"].as_str() {
                Some("system") => system += &text(&message["content"]),
                Some("user") => {
                    assert!(unanswered.is_empty(), "a tool call has no result in {raw}");
                    said.extend(Some(text(&message["content"])).filter(|text| !text.is_empty()));
                }
                _ => {}
            }
            unanswered.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]));
            unanswered.extend(blocks().filter(|block| block["type"] == "tool_use").map(|block| &block["id"]));
            unanswered.extend((message["type"] == "function_call").then_some(&message["call_id"]));
        }
        assert!(unanswered.is_empty(), "a tool call has no result in {raw}");
        assert!(
            !said.is_empty() && messages.last().unwrap()["role"] != "assistant",
            "it does not end on the user's side: {raw}"
        );
        let agent: String = system
            .split_once("I am ")
            .map_or("", |(_, rest)| rest)
            .chars()
            .take_while(|c| c.is_alphanumeric())
            .collect();
        let nth = 1 + earlier.iter().filter(|request| request.agent == agent).count();
        Self { body, raw: raw.to_owned(), headers: String::new(), agent, nth, said, results }
    }

    pub fn prompt(&self) -> &str {
        &self.said[0]
    }
}
