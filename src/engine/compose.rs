//! Builds the request that a task would send next. It only reads the state, so the screen can show the very same one.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_64_with_seed};

use super::budget::worst_case;
use super::team::team_of;
use super::{Setup, tool_specs};
use crate::config::{Provider, Usage, provider_name};
use crate::run::{
    Amendment, CallId, End, Entry, FaultKind, Field, Id, MessageId, ROOT, Reading, Request, Role, State, Stop, TaskId,
    ToolResult, Turn, VersionId,
};
use crate::swarm::{Agent, Shape, Step, value};
use crate::text::{self, Name};

const DEFAULT_MAX_TOKENS: u32 = 16_000;
const SEARCHES: u32 = 5;
/// A kept conversation is summarised once it fills this much of the context.
const FULL_SHARE: f64 = 0.75;
const SUMMARISE: &str = "Above is your conversation so far. It will be replaced by your summary of it. Keep every \
    fact, decision, name, number and open question that you will need to go on. Reply with the summary alone.";

/// An estimate of a request's tokens, by part.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    pub system: u64,
    pub tools: u64,
    pub history: u64,
    pub prompt: u64,
}

/// A request that has not been sent, and what sending it would record.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub request: Request,
    pub body: Arc<str>,
    /// The most that it could use.
    pub most: Usage,
    pub(super) digest: u64,
    pub(super) prompt_tokens: u64,
    pub(super) binding: u32,
    pub(super) summarises: bool,
    pub(super) prompt: Option<(Arc<str>, Vec<VersionId>)>,
    pub(super) mail: Option<(Arc<str>, Vec<MessageId>)>,
}

/// What the screen shows of the request that a held task is about to send.
#[derive(Clone, Debug)]
pub struct Preview {
    pub model: Name,
    pub body: Arc<str>,
    pub last_message: Arc<str>,
    pub tokens: Tokens,
    pub total_tokens: u64,
    pub prompt_usd: Option<f64>,
    pub most_usd: Option<f64>,
}

pub(super) fn shape_of(state: &State, task: TaskId) -> Option<&Shape> {
    let of_step = state.step_of(task).and_then(Step::turn).and_then(|turn| turn.shape.as_ref());
    of_step.or_else(|| state.agent_of(task)?.output.as_ref())
}

fn digest(model: &str, body: &str) -> u64 {
    xxh3_64_with_seed(body.as_bytes(), xxh3_64(model.as_bytes()))
}

fn model_of(state: &State, task: TaskId, agent: &Agent) -> Result<Name, String> {
    let fallback = state.tasks[task].work.as_ref().and_then(|work| agent.fallback.get(work.fallback.checked_sub(1)?));
    let chosen =
        fallback.cloned().or_else(|| state.edit_for(task, Field::Model).map(|edit| edit.source.as_str().into()));
    if let Some(model) = chosen.or_else(|| state.header.model.clone()) {
        return Ok(model);
    }
    match state.step_of(task).and_then(Step::turn).and_then(|turn| turn.model.as_ref()) {
        Some(model) => {
            Ok(state.evaluate(task, model).map_err(|why| format!("in `model`: {why}"))?.text().trim().into())
        }
        None => {
            let scripted = state.header.script.as_ref().map(|_| "script/scripted".into());
            agent.model.clone().or(scripted).ok_or_else(|| format!("agent `{}` has no model", agent.id))
        }
    }
}

/// The prompt that opens a turn. A team member's turn may have none but its mail.
fn opening(state: &State, task: TaskId) -> Result<Option<Reading>, String> {
    let row = &state.tasks[task];
    if team_of(state, task).is_some_and(|(_, members)| row.visit > 1 || members.first() != Some(&row.name)) {
        return Ok(None);
    }
    let brief = || {
        state
            .tool_call(task)
            .map(|call| Reading { value: value::from_json(&call.input.field("task")), read: Vec::new() })
    };
    match state.edit_for(task, Field::Prompt).or_else(|| state.step_of(task)?.prompt()) {
        Some(template) => state.evaluate(task, template).map(Some).map_err(|why| format!("in `prompt`: {why}")),
        None => Ok(brief()),
    }
}

fn waiting_mail(state: &State, task: TaskId) -> Option<(Arc<str>, Vec<MessageId>)> {
    let agent = state.tasks[task].agent.as_ref()?;
    let boxes = team_of(state, task).map(|(team, _)| team).into_iter().chain([ROOT]);
    let mut ids: Vec<MessageId> = boxes.flat_map(|within| state.mailbox(within, agent)).collect();
    ids.sort_by_key(|id| (state.messages[*id].priority, *id));
    let letter = |id: &MessageId| {
        let message = &state.messages[*id];
        let from = if message.kind == crate::run::MessageKind::Human {
            "the person running this swarm"
        } else {
            &message.from
        };
        format!("[Message from {from}]\n{}", value::printed(&message.text))
    };
    (!ids.is_empty()).then(|| (ids.iter().map(letter).collect::<Vec<_>>().join("\n\n").into(), ids))
}

/// One result for each tool call of a reply, whatever became of the task that answered it.
fn results(state: &State, call: CallId) -> Vec<ToolResult> {
    let call = &state.calls[call];
    let asked = call.tools().iter().enumerate();
    let result = |(index, asked): (usize, &crate::run::ToolCall)| {
        let answer = call.answers.get(index).map(|task| &state.tasks[*task]);
        let (text, failed) = match answer.map(|task| (task.end(), &task.value)) {
            Some((Some(End::Skipped(why)), _)) => (format!("This was given up: {why}").into(), true),
            Some((Some(end), Some(value))) => {
                (value.to_str().unwrap_or_else(|| value::printed(value).into()), *end != End::Done)
            }
            _ => ("This call was cancelled before it gave a result.".into(), true),
        };
        ToolResult { id: asked.id.clone(), text, failed }
    };
    asked.map(result).collect()
}

/// Adds entries to a request. Thinking stays only where all that preceded it is as it was, which `prefix` follows.
fn converse(
    state: &State,
    entries: &[Entry],
    fresh: &[(Entry, Arc<str>)],
    request: &mut Request,
    prefix: &mut Xxh3Default,
) {
    for entry in entries {
        match *entry {
            Entry::Prompt(id) | Entry::Told(id) => {
                let unrecorded = fresh.iter().find(|(known, _)| known == entry).map(|(_, text)| text.clone());
                request.turns.push(Turn::User(unrecorded.unwrap_or_else(|| state.texts.get(id))));
            }
            Entry::Summary(call) => {
                let summary = state.calls[call].read(|text, _| format!("[Summary of the conversation so far]\n{text}"));
                request.turns.push(Turn::User(summary.into()));
            }
            Entry::Reply(id) => {
                let call = &state.calls[id];
                let Some(reply) = call.reply.clone() else { continue };
                let has_tools = !reply.tools().is_empty();
                let same_provider = provider_name(&call.model) == provider_name(&request.model);
                request.turns.push(Turn::Assistant {
                    reply,
                    same_provider,
                    bound: call.binding == prefix.finish() as u32,
                });
                request.turns.extend(has_tools.then(|| Turn::Results(results(state, id))));
            }
        }
        entry.hash(prefix);
    }
}

pub(super) fn turn_text(turn: &Turn) -> String {
    match turn {
        Turn::User(text) => text.to_string(),
        Turn::Assistant { reply, .. } => reply
            .tools()
            .iter()
            .fold(reply.text().to_string(), |text, call| format!("{text}\n{}({})", call.name, call.input)),
        Turn::Results(results) => results.iter().map(|result| &*result.text).collect::<Vec<_>>().join("\n"),
    }
}

/// Whether other requests will start with this one's system prompt. Only the file decides, so that reuse finds the same body.
fn repeats(state: &State, task: TaskId) -> bool {
    let loops = |step: &Step| state.spec().may_come_back(step);
    state
        .upward(task)
        .any(|(id, row)| matches!(row.role, Role::Item(_) | Role::Answer(..)) || state.step_of(id).is_some_and(loops))
}

impl Setup {
    /// The provider whose protocol a model's requests are written in. A script needs no real one.
    fn provider(&self, state: &State, model: &str) -> Result<&Provider, String> {
        let stand_in = state.header.script.as_ref().and_then(|_| self.config.providers.get("vllm"));
        self.config.provider_of(model).or_else(|why| stand_in.ok_or(why))
    }

    /// `None` when a team member's mail has gone and it has nothing to answer.
    pub(super) fn draft(&self, state: &State, task: TaskId) -> Result<Option<Draft>, String> {
        let row = &state.tasks[task];
        let (Some(agent), Some(work)) = (state.agent_of(task), &row.work) else {
            return Err("its agent is not in the swarm file".into());
        };
        let mut request = self.settings(state, task, agent)?;
        let mut entries: Vec<Entry> = work.history.iter().copied().chain(state.entries(task)).collect();
        let (mut draft, mut fresh, mut next_text) =
            (Draft::default(), Vec::<(Entry, Arc<str>)>::new(), state.texts.next_id());
        let has_opening = row.opening.is_some();
        if (work.stale || entries.len() == work.history.len())
            && let Some(prompt) = opening(state, task)?
        {
            let mut text = prompt.text();
            self.secrets.blank(&mut text);
            if text.trim().is_empty() {
                return Err("its prompt is empty".to_owned());
            }
            text.extend(
                request
                    .schema
                    .iter()
                    .map(|schema| format!("\n\nReply with one JSON value that fits this JSON Schema:\n{schema}")),
            );
            let at = work.history.len();
            entries.splice(at..at + usize::from(has_opening), [Entry::Prompt(next_text)]);
            fresh.push((Entry::Prompt(next_text), Arc::from(text)));
            draft.prompt = Some((fresh[0].1.clone(), prompt.read));
            next_text = (next_text.index() + 1).into();
        }
        let mid_reply = matches!(entries.last(), Some(Entry::Reply(call)) if state.calls[*call].reply.as_ref().is_some_and(|reply| *reply.stop() == Stop::Unfinished));
        draft.mail = waiting_mail(state, task).filter(|_| !mid_reply);
        if let Some((text, _)) = &mut draft.mail {
            if let Some(schema) = request.schema.as_ref().filter(|_| entries.len() == work.history.len()) {
                *text = format!("{text}\n\nReply with one JSON value that fits this JSON Schema:\n{schema}").into();
            }
            entries.push(Entry::Told(next_text));
            fresh.push((Entry::Told(next_text), text.clone()));
        }
        if entries.len() == work.history.len() {
            return Ok(None);
        }
        let mut prefix = Xxh3Default::new();
        (&request.model, &request.system, request.searches).hash(&mut prefix);
        request.tools.iter().for_each(|tool| (&tool.name, &tool.description, &tool.input).hash(&mut prefix));
        converse(state, &entries, &fresh, &mut request, &mut prefix);
        (draft.binding, draft.request) = (prefix.finish() as u32, request);
        self.encode_draft(state, &mut draft)?;
        // Where the estimate is low, the provider's own count of the last request is a floor.
        let counted = entries
            .iter()
            .rev()
            .find_map(|entry| if let Entry::Reply(call) = entry { Some(&state.calls[*call]) } else { None });
        let summarised_since = |call: &&crate::run::Call| matches!(entries.first(), Some(Entry::Summary(summary)) if state.calls[*summary].started.event > call.started.event);
        let floor = counted
            .filter(|call| !summarised_since(call) && call.bill().usage.searches == 0)
            .map_or(0, |call| call.bill().usage.total());
        self.size_draft(&mut draft, floor);
        let window = self.config.price(&draft.request.model).and_then(|price| price.context);
        let overflowed = state
            .calls_from(row.last_call)
            .take(2)
            .any(|(_, call)| call.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Overflow));
        if work.history.len() > 1
            && (overflowed || window.is_some_and(|window| draft.prompt_tokens as f64 > window as f64 * FULL_SHARE))
        {
            return self.summary(state, &work.history, draft.request).map(Some);
        }
        Ok(Some(draft))
    }

    /// All of a request but its conversation.
    fn settings(&self, state: &State, task: TaskId, agent: &Agent) -> Result<Request, String> {
        let model = model_of(state, task, agent)?;
        let system =
            state.edit_for(task, Field::System).or(agent.system.as_ref()).map(|system| state.evaluate(task, system));
        let system = system.transpose().map_err(|why| format!("in `system`: {why}"))?.map(|system| system.text());
        let tools: Vec<_> = tool_specs::offered(state, task).into_iter().map(|(spec, _)| spec).collect();
        let known_most = self.config.price(&model).and_then(|price| price.max_output);
        Ok(Request {
            system: format!("{}{}", system.unwrap_or_default(), agent.skills),
            turns: Vec::new(),
            searches: if agent.has_tool("web_search") { SEARCHES } else { 0 },
            max_tokens: agent.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS.min(known_most.unwrap_or(u32::MAX))),
            temperature: agent.temperature,
            effort: agent.effort.clone(),
            schema: shape_of(state, task).map(|shape| shape.schema.clone()),
            continues: !tools.is_empty() || agent.keeps_memory,
            shares_system: repeats(state, task),
            model,
            tools,
        })
    }

    fn encode_draft(&self, state: &State, draft: &mut Draft) -> Result<(), String> {
        let provider = self.provider(state, &draft.request.model)?;
        if draft.request.searches > 0 && !provider.has_web_search() && state.header.script.is_none() {
            return Err(format!("provider `{}` has no hosted `web_search`; use an MCP search server", provider.name));
        }
        draft.body = self.secrets.blanked(&(self.encode)(&draft.request, provider)).into();
        draft.digest = digest(&draft.request.model, &draft.body);
        if draft.body.len() > crate::run::LONGEST_TEXT {
            return Err(format!("the request is over the limit of {} MiB", crate::run::LONGEST_TEXT >> 20));
        }
        Ok(())
    }

    fn size_draft(&self, draft: &mut Draft, floor: u64) {
        let request = &draft.request;
        draft.prompt_tokens = text::tokens(&draft.body).max(floor);
        draft.most = worst_case(draft.prompt_tokens, request.max_tokens, request.searches, request.continues);
    }

    /// A request for a summary of `history`. That goes as one text with no tools, so the reply can only be the summary.
    fn summary(&self, state: &State, history: &[Entry], like: Request) -> Result<Draft, String> {
        let mut request =
            Request { turns: Vec::new(), tools: Vec::new(), searches: 0, schema: None, continues: false, ..like };
        converse(state, history, &[], &mut request, &mut Xxh3Default::new());
        let speaker = |turn: &Turn| match turn {
            Turn::User(_) => "User",
            Turn::Assistant { .. } => "You",
            Turn::Results(_) => "Tool results",
        };
        let transcript: String =
            request.turns.iter().map(|turn| format!("{}:\n{}\n\n", speaker(turn), turn_text(turn))).collect();
        request.turns = vec![Turn::User(format!("{transcript}{SUMMARISE}").into())];
        let mut draft = Draft { request, summarises: true, ..Draft::default() };
        self.encode_draft(state, &mut draft)?;
        self.size_draft(&mut draft, 0);
        Ok(draft)
    }

    /// A tapped program's request, with a person's edits.
    pub(super) fn tapped_draft(&self, state: &State, task: TaskId) -> Option<Draft> {
        let original = state.tasks[task].work.as_ref()?.intercepted.as_ref()?;
        let edit = |field| state.edit_for(task, field).map(|edit| &*edit.source);
        let provider = provider_name(&original.model);
        let model = edit(Field::Model).map(|model| model.strip_prefix(&format!("{provider}/")).unwrap_or(model));
        let amendment = Amendment { system: edit(Field::System), model, prompt: edit(Field::Prompt) };
        let mut body = state.texts.get(original.body);
        if amendment != Amendment::default() {
            body = (self.amend)(original.protocol, &body, amendment).into();
        }
        let model = model.map_or(original.model.clone(), |model| format!("{provider}/{model}").into());
        let request =
            Request { model, max_tokens: original.gist.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS), ..Request::default() };
        let prompt = amendment.prompt.map(|prompt| (prompt.into(), Vec::new()));
        let digest = digest(
            &request.model,
            &serde_json::json!([original.gist.digest, amendment.system, amendment.prompt]).to_string(),
        );
        let mut draft = Draft { request, body, digest, prompt, ..Draft::default() };
        self.size_draft(&mut draft, 0);
        Some(draft)
    }

    /// The request that an agent's task would send if it went on now.
    pub fn preview(&self, state: &State, task: TaskId) -> Result<Preview, String> {
        let draft = if state.is_tapped() { self.tapped_draft(state, task) } else { self.draft(state, task)? };
        let Draft { request, body, most, prompt_tokens, prompt, .. } = draft.ok_or("it has nothing to send")?;
        let recorded = || state.tasks[task].opening.map(|text| state.texts.get(text));
        let last_message = request
            .turns
            .last()
            .map(|turn| turn_text(turn).into())
            .or(prompt.map(|(text, _)| text))
            .or_else(recorded)
            .unwrap_or_default();
        let tools =
            request.tools.iter().map(|tool| text::tokens(&serde_json::to_string(tool).unwrap_or_default())).sum();
        let history = request.turns.iter().rev().skip(1).map(|turn| text::tokens(&turn_text(turn))).sum();
        let mut tokens =
            Tokens { system: text::tokens(&request.system), tools, history, prompt: text::tokens(&last_message) };
        if let Some(tapped) = state.tasks[task].work.as_ref().and_then(|work| work.intercepted.as_ref()) {
            (tokens.system, tokens.tools) = (tapped.gist.system_tokens, tapped.gist.tool_tokens);
            tokens.history = prompt_tokens
                .saturating_sub([tokens.system, tokens.tools, tokens.prompt].into_iter().fold(0, u64::saturating_add));
        }
        let cost = |usage: &Usage| self.config.price(&request.model)?.at_most(usage);
        let (prompt_usd, most_usd) = (cost(&Usage { input: prompt_tokens, ..Usage::default() }), cost(&most));
        Ok(Preview {
            model: request.model.clone(),
            body,
            last_message,
            tokens,
            total_tokens: prompt_tokens,
            prompt_usd,
            most_usd,
        })
    }
}
