//! One tool call: the engine answers those that touch only the run, and hands the rest to the runtime.

use std::sync::Arc;

use serde_json::Value as Json;

use super::leaf::{command_line, launch};
use super::team::team_of;
use super::tool_specs::{self, Source};
use super::{Engine, Progress, Stall};
use crate::run::{
    Effect, End, Event, FileJob, Job, JobResult, Launch, Priority, ROOT, Reading, Role, Stored, TaskId, TaskKind,
    ToolCall, ToolSpec, VersionId, Wait,
};
use crate::swarm::{PROGRAM_TIMEOUT_MS, Scope, Template, Tool, Value, value};
use crate::text::{self, Name};

/// The most of a result that a model is given.
const LONGEST_RESULT: usize = 64 << 10;
/// Tools whose order within one reply matters.
const EXCLUSIVE: [&str; 3] = ["write_file", "edit_file", "shell"];

/// A tool call with its input parsed.
struct Asked<'c> {
    name: &'c str,
    input: Json,
}

impl<'c> Asked<'c> {
    fn of(call: &'c ToolCall) -> Self {
        Self { name: &call.name, input: call.input.parse() }
    }

    fn text(&self, field: &str) -> Result<&str, String> {
        self.input[field].as_str().ok_or_else(|| format!("`{}` needs `{field}`, as a string", self.name))
    }
}

/// The start and the end of a long result, since a program's verdict usually comes last.
fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_RESULT {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(LONGEST_RESULT * 3 / 4), text.ceil_char_boundary(text.len() - LONGEST_RESULT / 4));
    format!("{}\n[{} bytes were cut here]\n{}", &text[..head], tail - head, &text[tail..])
}

impl Engine {
    /// The agent and the scope of a call to `delegate`, if it is a sound one.
    pub(super) fn delegation(&self, task: TaskId, call: &ToolCall) -> Result<(Name, Option<Scope>), String> {
        let delegates = self
            .state
            .agent_of(task)
            .filter(|_| call.name == "delegate" && call.scripted.is_none())
            .map_or(&[][..], |agent| &agent.delegates);
        let asked = Asked::of(call);
        let name = asked.text("agent")?;
        let is_named =
            |key: &&Name| &***key == name || self.state.spec().agents.get(*key).is_some_and(|agent| &*agent.id == name);
        let agent = delegates.iter().find(is_named).ok_or_else(|| text::unknown("delegate called", name, delegates))?;
        if asked.text("task")?.trim().is_empty() || self.state.upward(task).count() >= crate::run::DEEPEST_TASK - 1 {
            return Err("`task` is empty, or delegation has gone too deep".to_owned());
        }
        let scope = serde_json::from_value(asked.input["scope"].clone());
        Ok((
            agent.clone(),
            scope.map_err(|error| format!("`scope` takes `read` and `write`, each a list of globs: {error}"))?,
        ))
    }

    /// Waits until the MCP servers of a task's agent have listed their tools.
    pub(super) fn list_servers(&mut self, task: TaskId) -> Progress {
        let swarm = self.swarm();
        let tools = self.state.tasks[task]
            .agent
            .as_ref()
            .and_then(|agent| swarm.spec.agents.get(agent))
            .map_or(&[][..], |agent| &agent.tools);
        let mut waiting = None;
        for name in tools {
            let Some(Tool::Mcp { server, .. }) =
                swarm.spec.tools.get(name).filter(|_| !self.state.servers.contains_key(name))
            else {
                continue;
            };
            if let Some(tools) = self.listed_offline(name) {
                let tools = tools.map_err(|why| Wait::error(format!("MCP server `{name}`: {why}")))?;
                self.emit(Event::Listed { server: name.clone(), tools });
                continue;
            }
            if self.trial.is_some_and(|trial| !trial.runs_programs) {
                return Err(Wait::Approval(format!("MCP server `{name}`")).into());
            }
            if !self.listing.contains(name) {
                self.listing.push(name.clone());
                self.effects.push(Effect::List { name: name.clone(), server: server.clone() });
            }
            waiting.get_or_insert(name);
        }
        waiting.map_or(Ok(()), |name| Err(Wait::Server(name.clone()).into()))
    }

    pub(super) fn listed(&mut self, server: Name, tools: Result<Vec<ToolSpec>, String>) {
        self.listing.retain(|name| *name != server);
        let wait = Wait::Server(server.clone());
        let waiting: Vec<TaskId> =
            self.state.open.iter().copied().filter(|task| self.state.tasks[*task].wait() == Some(&wait)).collect();
        match tools {
            Ok(tools) => {
                self.emit(Event::Listed { server, tools });
                self.ready.extend(waiting);
            }
            Err(why) => waiting.into_iter().for_each(|task| {
                if self.state.open.contains(&task) {
                    self.fail(task, why.clone());
                }
            }),
        }
    }

    pub(super) fn tool(&mut self, task: TaskId) -> Progress {
        let call = self.state.tool_call(task).cloned().ok_or_else(|| Wait::error("it answers no tool call"))?;
        self.keep_order(task)?;
        self.may_start(task)?;
        match self.use_tool(task, &call) {
            Err(Stall::Error(why)) => self.answer_now(task, End::Failed, &why, Vec::new()),
            other => other,
        }
    }

    /// A write or a command waits for the calls before it in the same reply, and they for it.
    fn keep_order(&self, task: TaskId) -> Progress {
        let row = &self.state.tasks[task];
        let Role::Answer(call, index) = row.role else { return Ok(()) };
        let blocks = |other: &&TaskId| {
            let other = &self.state.tasks[**other];
            other.work.is_some()
                && other.kind == TaskKind::Tool
                && [&other.name, &row.name].iter().any(|name| EXCLUSIVE.contains(&&***name))
        };
        self.state.calls[call].answers[..index as usize]
            .iter()
            .rev()
            .find(blocks)
            .map_or(Ok(()), |other| Err(Wait::Behind(*other).into()))
    }

    /// Gives a result that needed nothing from outside.
    fn answer_now(&mut self, task: TaskId, end: End, text: &str, read: Vec<VersionId>) -> Progress {
        self.emit(Event::Ran { task, input: "".into(), repeatable: true, read });
        self.give_result(task, end, text);
        Ok(())
    }

    pub(super) fn give_result(&mut self, task: TaskId, end: End, text: &str) {
        let stored = self.store(&Value::from(text));
        self.end(task, end, Some(stored), Vec::new());
        self.index_tool(task);
    }

    /// What identifies a call to a tool with `cache`.
    fn cache_key(&self, task: TaskId) -> Option<String> {
        let (call, turn) = (self.state.tool_call(task)?, self.state.tasks[task].parent?);
        let is_cached = |key: &Name| {
            matches!(
                self.state.spec().tools.get(key),
                Some(Tool::Program { cache: true, .. } | Tool::Mcp { cache: true, .. })
            )
        };
        self.state.agent_of(turn)?.tools.iter().find(|key| is_cached(key))?;
        match tool_specs::offered(&self.state, turn).into_iter().find(|(spec, _)| spec.name == call.name)? {
            (_, Source::Program(key) | Source::Mcp(key, _)) if is_cached(&key) => {
                Some(format!("{key} {} {}", call.name, call.input))
            }
            _ => None,
        }
    }

    pub(super) fn index_tool(&mut self, task: TaskId) {
        if let Some(key) = self.cache_key(task).filter(|_| self.state.tasks[task].end() == Some(&End::Done)) {
            self.cached_tools.entry(key).or_insert(task);
        }
    }

    /// An error here becomes the tool's error result.
    fn use_tool(&mut self, task: TaskId, call: &ToolCall) -> Progress {
        let turn = self.state.tasks[task].parent.unwrap_or(ROOT);
        let tools = tool_specs::offered(&self.state, turn);
        if let Some(result) = call.scripted.as_ref().filter(|_| self.state.header.script.is_some()) {
            return self.answer_now(task, End::Done, &format!("[scripted] {result}"), Vec::new());
        }
        let Some((_, source)) = tools.iter().find(|(spec, _)| spec.name == call.name) else {
            return Err(text::unknown("tool", &call.name, tools.iter().map(|(spec, _)| &spec.name)).into());
        };
        if !call.input.is_object() {
            return Err(format!("the input is not a JSON object: {}", text::clip(call.input.text(), 200)).into());
        }
        if let Some(&first) = self.cache_key(task).and_then(|key| self.cached_tools.get(&key)) {
            self.emit(Event::Ran { task, input: "".into(), repeatable: true, read: Vec::new() });
            return self.finish(task, End::Done, Some(Stored::Of(first)), Vec::new());
        }
        let swarm = self.swarm();
        match (
            source,
            if let Source::Program(key) | Source::Mcp(key, _) = source { swarm.spec.tools.get(key) } else { None },
        ) {
            (Source::Program(_), Some(Tool::Program { input, program, .. })) => {
                let input = input.fit(call.input.parse()).map_err(|why| format!("the input does not fit: {why}"))?;
                let render = |template: &Template| {
                    let value = template.evaluate(|name| input.get(name).map(value::from_json))?.value;
                    Ok(Reading { value, read: Vec::new() })
                };
                let (launch, _) = launch(program, render)?;
                let line = command_line(&launch);
                self.reach_out(task, Job::Program(launch), line)
            }
            (Source::Mcp(name, tool), Some(Tool::Mcp { server, .. })) => {
                let job = Job::Mcp {
                    name: name.clone(),
                    server: server.clone(),
                    tool: tool.clone(),
                    input: call.input.parse(),
                };
                self.reach_out(task, job, String::new())
            }
            _ => self.built_in(task, turn, call),
        }
    }

    fn reach_out(&mut self, task: TaskId, job: Job, input: String) -> Progress {
        let writes = matches!(job, Job::File { job: FileJob::Inspect { .. } | FileJob::Write { .. }, .. });
        if self.trial.is_some_and(|trial| writes || (job.has_side_effects() && !trial.runs_programs)) {
            return Err("This is a trial, which changes nothing, so the call was not carried out.".to_owned().into());
        }
        self.dispatch(task, job, input, Vec::new())
    }

    fn built_in(&mut self, task: TaskId, turn: TaskId, call: &ToolCall) -> Progress {
        let asked = Asked::of(call);
        let own = |name| asked.text(name).map(str::to_owned);
        let job = match call.name.as_str() {
            "read_file" => {
                FileJob::Read { path: own("path")?, offset: asked.input["offset"].as_u64().unwrap_or(0) as usize }
            }
            "list_files" => FileJob::List { glob: own("glob").unwrap_or_else(|_| "**".to_owned()) },
            "search_files" => FileJob::Search { pattern: own("pattern")?, glob: own("glob").ok() },
            "write_file" | "edit_file" => match self.work(task)?.saved.clone() {
                Some((path, before)) => write_job(&asked, &path, before.map(|before| self.state.texts.get(before)))?,
                None => FileJob::Inspect { path: own("path")? },
            },
            "shell" => return self.shell(task, asked.text("command")?),
            "ask" => return self.ask(task, own("question")?, Vec::new()),
            "board_read" => return self.board_read(task, asked.text("key")?),
            "board_write" => return self.board_write(task, asked.text("key")?, asked.input.get("value")),
            "send" => return self.send_mail(task, turn, &asked),
            _ => return Err(self.delegation(turn, call).err().unwrap_or_default().into()),
        };
        self.reach_out(task, Job::File { job, scopes: self.scopes(task)? }, String::new())
    }

    /// The agent's own scope, and that of every step and delegation above the call.
    fn scopes(&self, task: TaskId) -> Result<Vec<Scope>, String> {
        let mut scopes: Vec<Scope> = self.state.agent_of(task).map(|agent| agent.scope.clone()).into_iter().collect();
        for (id, row) in self.state.upward(task).filter(|(_, row)| row.kind == TaskKind::Agent) {
            scopes.extend(row.work.as_ref().and_then(|work| work.scope.as_deref().cloned()));
            if let Some(scope) = self.state.step_of(id).and_then(|step| step.turn()?.scope.as_ref()) {
                let mut json =
                    value::to_json(&self.state.evaluate(id, scope).map_err(|why| format!("in `scope`: {why}"))?.value);
                for globs in json
                    .as_object_mut()
                    .into_iter()
                    .flat_map(|scope| scope.values_mut())
                    .filter(|globs| globs.is_string())
                {
                    *globs = Json::Array(vec![globs.take()]);
                }
                scopes.push(
                    serde_json::from_value(json)
                        .map_err(|error| format!("the step's `scope` is not lists of globs: {error}"))?,
                );
            }
        }
        Ok(scopes)
    }

    fn shell(&mut self, task: TaskId, command: &str) -> Progress {
        let (allow, env) =
            self.state.agent_of(task).map(|agent| (&agent.allow[..], agent.env.clone())).unwrap_or_default();
        let covers = |words: &Vec<String>| {
            allow.iter().any(|rule| match rule.split_last() {
                Some((last, fixed)) if last == "*" => words.starts_with(fixed) && !words.is_empty(),
                _ => rule == words,
            })
        };
        let words = match shlex::split(command).filter(covers) {
            Some(words) => words,
            None if self.work(task)?.approved
                || self.is_offline()
                || self.trial.is_some_and(|trial| !trial.runs_programs) =>
            {
                ["sh", "-c", command].map(String::from).into()
            }
            None => return Err(Wait::Approval(command.to_owned()).into()),
        };
        self.reach_out(
            task,
            Job::Program(Launch { words, stdin: None, env, timeout_ms: PROGRAM_TIMEOUT_MS }),
            command.to_owned(),
        )
    }

    fn board_read(&mut self, task: TaskId, key: &str) -> Progress {
        let known = self.state.scopes(task).flat_map(|(_, scope)| scope.keys()).map(|(key, _)| key);
        let version = self.state.visible(task, key).ok_or_else(|| text::unknown("key", key, known))?;
        let text = shortened(&value::printed(&self.state.versions[version].value));
        self.answer_now(task, End::Done, &text, vec![version])
    }

    fn board_write(&mut self, task: TaskId, key: &str, json: Option<&Json>) -> Progress {
        if key.is_empty()
            || key.len() > 200
            || !key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
            || ["run", "visits"].contains(&key)
        {
            return Err(format!("`{}` cannot be a key: use letters, digits and `_`", text::clip(key, 40)).into());
        }
        let value = value::plain(&value::from_json(json.ok_or_else(|| "`board_write` needs `value`".to_owned())?))?;
        let (scope, key): (TaskId, Name) = (self.state.write_scope(task), key.into());
        let value = self.store(&value);
        self.emit(Event::Wrote { scope, key: key.clone(), value, task: Some(task) });
        self.answer_now(task, End::Done, &format!("Wrote `{key}`."), Vec::new())?;
        self.check_watches(scope, &key, task);
        Ok(())
    }

    fn send_mail(&mut self, task: TaskId, turn: TaskId, asked: &Asked) -> Progress {
        let (to, text, reachable) =
            (asked.text("to")?, Value::from(asked.text("text")?), tool_specs::recipients(&self.state, turn));
        let is_meant = |key: &&Name| {
            to == "all" || &***key == to || self.state.spec().agents.get(*key).is_some_and(|agent| &*agent.id == to)
        };
        let recipients: Vec<Name> = reachable.iter().filter(is_meant).cloned().collect();
        if recipients.is_empty() {
            return Err(text::unknown("recipient", to, &reachable).into());
        }
        let priority: Priority = serde_json::from_value(asked.input["priority"].clone()).unwrap_or_default();
        let (from, within) = (
            self.state.tasks[turn].agent.clone().unwrap_or_default(),
            team_of(&self.state, turn).map_or(ROOT, |(team, _)| team),
        );
        recipients.iter().for_each(|to| self.post(from.clone(), to.clone(), &text, priority, within, Some(turn)));
        self.answer_now(task, End::Done, &format!("Sent to {}.", text::listing(recipients)), Vec::new())
    }

    pub(super) fn tool_worked(&mut self, task: TaskId, result: JobResult) {
        let (end, text) = match result {
            JobResult::Text(text) => (End::Done, text),
            JobResult::Failed(why) => (End::Failed, why),
            JobResult::Cut(why) => (End::Failed, format!("It was ended before it finished: {why}.")),
            JobResult::Exited { code: 0, stdout, stderr } if stderr.is_empty() => (End::Done, stdout),
            JobResult::Exited { code, stdout, stderr } => {
                let stderr = if stderr.is_empty() { stderr } else { format!("\n[stderr]\n{stderr}") };
                (if code == 0 { End::Done } else { End::Failed }, format!("{stdout}{stderr}\n[exit code {code}]"))
            }
            JobResult::Inspected { path, before } => match self.begin_write(task, path.into(), before) {
                Ok(()) => return,
                Err(why) => (End::Failed, why),
            },
        };
        self.give_result(task, end, &shortened(&text));
    }

    /// Records what a file holds, and only then lets the write go.
    fn begin_write(&mut self, task: TaskId, path: Name, before: Option<String>) -> Result<(), String> {
        let holder = self
            .state
            .file_holders
            .get(&path)
            .filter(|holder| self.state.open.contains(*holder) && !self.state.is_within(task, **holder));
        if let Some(holder) = holder {
            return Err(format!("{path} is held by {}, which wrote it and is still at work", self.state.path(*holder)));
        }
        let before = before.map(Arc::from);
        let asked = Asked::of(self.state.tool_call(task).ok_or("it answers no tool call")?);
        let job = write_job(&asked, &path, before.clone())?;
        let scopes = self.scopes(task)?;
        let before = before.map(|text| self.packer.pack(&self.state.texts, &text, &[]));
        self.emit(Event::FileSaved { task, path, before });
        self.hand_over(task, Job::File { job, scopes });
        Ok(())
    }
}

fn write_job(asked: &Asked, path: &str, before: Option<Arc<str>>) -> Result<FileJob, String> {
    let content = if asked.name == "write_file" {
        asked.text("content")?.to_owned()
    } else {
        let (old, new) = (asked.text("old")?, asked.text("new")?);
        let text = before.as_deref().ok_or_else(|| format!("there is no file {path}"))?;
        // Models write plain line ends, whatever the file has.
        let as_in_file = |part: &str| {
            if text.contains("\r\n") && !part.contains('\r') { part.replace('\n', "\r\n") } else { part.to_owned() }
        };
        let old = as_in_file(old);
        match text.matches(&old).count() {
            1 if !old.is_empty() => text.replacen(&old, &as_in_file(new), 1),
            count => return Err(format!("`old` must occur exactly once in {path}, and occurs {count} times")),
        }
    };
    Ok(FileJob::Write { path: path.to_owned(), before, content })
}
