//! Reads the `agents` and `tools` of a swarm file.

use serde_json::json;

use super::load::{Context, Loader};
use super::yaml::{Node, Place};
use super::{
    Agent, BUILT_IN_TOOLS, McpAddress, McpServer, PROGRAM_TIMEOUT_MS, Program, Scope, Shape, Template, Tool, keys,
};
use crate::text::{self, Name};

impl Context<'_> {
    /// The key of an agent that this file declares.
    pub fn agent(&mut self, node: &Node) -> Option<Name> {
        let name = self.reader.text(node)?;
        let key = self.file.agents.get(name.as_str()).cloned();
        self.reader.accept(node, key.ok_or_else(|| text::unknown("agent", &name, self.file.agents.keys())))
    }

    pub fn program(&mut self, node: &Node) -> Option<Program> {
        let command = self.reader.words(node.get("run"))?;
        if command.source == "[]" {
            return self.reader.refuse(node.get("run")?, "`run` needs a program");
        }
        Some(Program {
            command,
            stdin: self.reader.template(node.get("stdin")),
            env: self.reader.texts(node.get("env")),
            timeout_ms: self.reader.duration(node.get("timeout")).unwrap_or(PROGRAM_TIMEOUT_MS),
        })
    }

    fn tool(&mut self, node: &Node) -> Option<Tool> {
        self.reader.only(node, keys::TOOL);
        let cache = self.reader.flag(node.get("cache"));
        let address = match (node.get("mcp"), node.get("run")) {
            (Some(address), None) => address,
            (None, Some(_)) => {
                let input = self.shape(node.get("input")).or_else(|| Shape::short(&json!({})).ok())?;
                if input.schema["type"] != "object" {
                    return self.reader.refuse(node.get("input")?, "a tool's input is a map, such as {name: string}");
                }
                let (description, program) = (self.description(node), Box::new(self.program(node)?));
                return Some(Tool::Program { description, input, program, cache });
            }
            _ => return self.reader.refuse(node, "a tool has either `run` or `mcp`"),
        };
        let address = match address.as_str() {
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => McpAddress::Url(url.to_owned()),
            _ => McpAddress::Command(self.reader.texts(Some(address))),
        };
        let timeout_ms = self.reader.duration(node.get("timeout")).unwrap_or(PROGRAM_TIMEOUT_MS);
        Some(Tool::Mcp { server: McpServer { address, env: self.reader.texts(node.get("env")), timeout_ms }, cache })
    }

    fn tool_key(&mut self, node: &Node) -> Option<Name> {
        let name = self.reader.text(node)?;
        let built_in = BUILT_IN_TOOLS.contains(&name.as_str()).then(|| name.as_str().into());
        let known = BUILT_IN_TOOLS.into_iter().chain(self.tools.keys().map(|name| &**name));
        let key =
            built_in.or(self.tools.get(name.as_str()).cloned()).ok_or_else(|| text::unknown("tool", &name, known));
        self.reader.accept(node, key)
    }

    fn scope(&mut self, node: Option<&Node>) -> Scope {
        node.inspect(|node| self.reader.only(node, keys::SCOPE));
        let mut globs = |key| {
            let valid =
                |glob: &str| globset::Glob::new(glob).map(|_| glob.to_owned()).map_err(|error| error.to_string());
            let items = self.reader.list(Some(node?.get(key)?));
            Some(items.iter().filter_map(|item| self.reader.parsed(Some(item), valid)).collect())
        };
        Scope { read: globs("read"), write: Some(globs("write").unwrap_or_default()) }
    }

    fn each_of<T>(&mut self, node: Option<&Node>, read: impl Fn(&mut Self, &Node) -> Option<T>) -> Vec<T> {
        self.reader.list(node).iter().filter_map(|item| read(self, item)).collect()
    }
}

impl Loader<'_> {
    pub fn tools(&mut self, context: &mut Context, node: Option<&Node>) {
        for (name, key_node, node) in context.reader.entries(node) {
            if BUILT_IN_TOOLS.contains(&&*name) {
                context.reader.complain(key_node, format!("`{name}` is a built-in tool; choose another name"));
            } else if name.len() > 48 || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            {
                context
                    .reader
                    .complain(key_node, "providers take only ASCII letters, digits, `_` and `-` in a tool's name");
            }
            let key = context.key_for(&name, &self.swarm.tools);
            context.tools.insert(name, key.clone());
            let tool = context.tool(node);
            self.swarm.tools.extend(tool.map(|tool| (key, tool)));
        }
    }

    pub fn agents(&mut self, context: &mut Context, node: Option<&Node>) {
        let entries = context.reader.entries(node);
        for (name, key_node, _) in &entries {
            context.reader.name(key_node);
            let key = context.key_for(name, &self.swarm.agents);
            context.file.agents.insert(name.clone(), key);
        }
        for (name, key_node, node) in entries {
            let key = context.file.agents[&name].clone();
            let agent = self.agent(context, name, context.reader.place(key_node), node);
            self.swarm.agents.insert(key, agent);
        }
    }

    fn agent(&mut self, context: &mut Context, id: Name, at: Place, node: &Node) -> Agent {
        context.reader.only(node, keys::AGENT);
        let number = |text: &str| {
            text.parse().ok().filter(|n: &f64| n.is_finite()).ok_or_else(|| format!("expected a number, not `{text}`"))
        };
        let words = |line: &str| {
            shlex::split(line)
                .filter(|words| !words.is_empty())
                .ok_or_else(|| format!("cannot read `{line}` as a command"))
        };
        let skills = context.reader.list(node.get("skills"));
        Agent {
            id,
            file: context.index,
            system: self.system(context, node),
            skills: skills.iter().filter_map(|skill| self.skill(context, skill)).collect(),
            description: context.description(node),
            model: context.model(node.get("model")).or(context.model.clone()),
            retries: context.reader.count(node.get("retries"), 0).unwrap_or(4),
            fallback: context.each_of(node.get("fallback"), |context, item| context.model(Some(item))),
            temperature: context.reader.parsed(node.get("temperature"), number),
            effort: node.get("effort").and_then(|effort| context.reader.text(effort)),
            max_tokens: context.reader.count(node.get("max_tokens"), 1),
            timeout_ms: context.reader.duration(node.get("timeout")).unwrap_or(300_000),
            tools: context.each_of(node.get("tools"), Context::tool_key),
            scope: context.scope(node.get("scope")),
            allow: context.each_of(node.get("allow"), |context, item| context.reader.parsed(Some(item), words)),
            env: context.reader.texts(node.get("env")),
            output: context.shape(node.get("output")),
            cache: context.reader.flag(node.get("cache")),
            delegates: context.each_of(node.get("delegates"), Context::agent),
            keeps_memory: context.reader.word(node.get("memory"), &["fresh", "keep"]) == Some("keep"),
            limits: context.limits(node.get("limits")),
            at,
        }
    }

    fn system(&mut self, context: &mut Context, node: &Node) -> Option<Template> {
        let Some(file) = node.get("system_file") else { return context.reader.template(node.get("system")) };
        if node.get("system").is_some() {
            return context.reader.refuse(file, "an agent has `system` or `system_file`, not both");
        }
        let name = context.reader.text(file)?;
        let compiled = self.named_file(context, &name).and_then(|(path, text)| {
            let mut template = Template::text(&text).map_err(|why| format!("{path}: {why}"))?;
            template.at = Place { file: path.into(), bytes: 0..text.len() };
            Ok(template)
        });
        context.reader.accept(file, compiled)
    }

    fn skill(&mut self, context: &mut Context, node: &Node) -> Option<String> {
        let name = context.reader.text(node)?;
        let found = self.named_file(context, &format!("{name}/SKILL.md")).or_else(|_| self.named_file(context, &name));
        let (_, text) = context.reader.accept(node, found)?;
        let after_front_matter = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
        Some(format!("\n\n{}", after_front_matter.map_or(text.as_str(), |(_, body)| body).trim()))
    }
}
