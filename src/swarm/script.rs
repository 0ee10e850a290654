//! Scripts: replies written down in advance, chosen by what the request holds.

use indexmap::IndexMap;

use super::yaml::{Node, Reader, Yaml};
use super::{Template, keys};
use crate::text::{self, Name};

/// What a script's conditions and templates can read.
pub const VARIABLES: [&str; 11] =
    ["agent", "step", "path", "model", "system", "prompt", "last", "request", "turn", "call", "attempt"];

#[derive(Debug)]
pub struct Script {
    /// Tokens a second.
    pub pace: Option<u32>,
    /// By agent; `*` serves any other.
    pub replies: IndexMap<Name, Vec<Entry>>,
}

#[derive(Debug, Default)]
pub struct Entry {
    pub condition: Option<Template>,
    pub text: Option<Template>,
    pub thinking: Option<Template>,
    pub tools: Vec<Call>,
    pub delay_ms: u64,
    pub error: Option<u16>,
    pub hangs: bool,
}

#[derive(Debug)]
pub struct Call {
    pub name: String,
    pub input: Option<Template>,
    pub result: Option<Template>,
}

impl Script {
    /// Reads a script, or reports every mistake in it. With `agents`, it may name no others.
    pub fn parse(file: &str, source: &str, agents: Option<&[&str]>) -> Result<Self, String> {
        let mut reader = Reader::new(file, source);
        let mut script = Self { pace: None, replies: IndexMap::new() };
        if let Some(root) = reader.parse() {
            reader.only(&root, keys::SCRIPT);
            script.pace = reader.count(root.get("pace"), 1);
            if root.get("replies").is_none() {
                reader.complain(&root, "a script needs `replies`");
            }
            for (agent, key, node) in reader.entries(root.get("replies")) {
                if let Some(agents) = agents.filter(|agents| &*agent != "*" && !agents.contains(&&*agent)) {
                    reader.complain(key, text::unknown("agent", &agent, agents));
                }
                let nodes = if let Yaml::List(nodes) = &node.yaml { nodes } else { std::slice::from_ref(node) };
                script.replies.insert(agent, nodes.iter().map(|node| entry(&mut reader, node)).collect());
            }
        }
        let report: Vec<String> = reader.mistakes.iter().map(|mistake| mistake.render(file, source)).collect();
        if report.is_empty() { Ok(script) } else { Err(report.join("\n\n")) }
    }
}

fn entry(reader: &mut Reader, node: &Node) -> Entry {
    let entry = match node.yaml {
        Yaml::Map(_) => {
            reader.only(node, keys::SCRIPTED_REPLY);
            Entry {
                condition: reader.expression(node.get("if")),
                text: reader.template(node.get("text")).or_else(|| reader.data(node.get("json"))),
                thinking: reader.template(node.get("thinking")),
                tools: reader.list(node.get("tools")).iter().filter_map(|node| call(reader, node)).collect(),
                delay_ms: reader.duration(node.get("delay")).unwrap_or_default(),
                error: reader.count(node.get("error"), 400).map(|status| status.min(599) as u16),
                hangs: reader.flag(node.get("hang")),
            }
        }
        _ => Entry { text: reader.template(Some(node)), ..Entry::default() },
    };
    let in_calls = entry.tools.iter().flat_map(|call| call.input.iter().chain(&call.result));
    let names =
        entry.condition.iter().chain(&entry.text).chain(&entry.thinking).chain(in_calls).flat_map(Template::names);
    for name in names.filter(|name| !VARIABLES.contains(name) && !super::jinja::is_built_in(name)) {
        reader.complain(node, text::unknown("variable", name, VARIABLES));
    }
    entry
}

fn call(reader: &mut Reader, node: &Node) -> Option<Call> {
    reader.only(node, keys::SCRIPTED_CALL);
    let name = node.get("name").or_else(|| reader.refuse(node, "a tool call needs a `name`"))?;
    Some(Call {
        name: reader.text(name)?,
        input: reader.data(node.get("input")),
        result: reader.template(node.get("result")),
    })
}
