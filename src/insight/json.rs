//! A run as JSON, for scripts. These field names are the public interface.

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::run::{CallId, Role, State, TaskId, Totals};
use crate::swarm::{Value, value};

fn totals(totals: &Totals) -> Json {
    json!({
        "calls": totals.calls,
        "input_tokens": totals.usage.input,
        "cache_read_tokens": totals.usage.cache_read,
        "cache_write_tokens": totals.usage.cache_write,
        "output_tokens": totals.usage.output,
        "cost_usd": totals.cost().map(|usd| (usd * 1e10).round() / 1e10),
        "unpriced_calls": totals.unpriced_calls,
        "estimated_calls": totals.estimated_calls,
        "reused_calls": totals.reused_calls,
        "retries": totals.retries,
    })
}

fn open_tasks(state: &State) -> Json {
    let task = |id: &TaskId| {
        let row = &state.tasks[*id];
        json!({
            "path": state.path(*id),
            "agent": row.agent.as_ref().map(|agent| state.label(agent)),
            "state": super::state_word(state, *id),
            "waiting_for": super::waiting_for(state, *id),
            "since_s": state.now.ms.saturating_sub(row.work.as_ref().map_or(0, |work| work.since_ms)) as f64 / 1000.0,
        })
    };
    state
        .open
        .iter()
        .filter(|id| state.tasks[**id].role != Role::Body || state.tasks[**id].wait().is_some())
        .map(task)
        .collect()
}

#[derive(Serialize)]
struct Message<'a> {
    id: u32,
    from: &'a str,
    to: &'a str,
    kind: &'static str,
    priority: crate::run::Priority,
    state: &'static str,
    inferred: bool,
    text: std::borrow::Cow<'a, str>,
}

/// Messages are written as they are made, since together they can be far larger than the recording.
struct Messages<'a>(&'a State);

impl Serialize for Messages<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let state = self.0;
        serializer.collect_seq(state.messages.iter().map(|(id, message)| Message {
            id: id.number() + 1,
            from: state.label(&message.from),
            to: state.label(&message.to),
            kind: message.kind.word(),
            priority: message.priority,
            state: state.delivery(id).word(),
            inferred: message.inferred,
            text: value::printed(&message.text),
        }))
    }
}

#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    head: Json,
    result: Option<&'a Value>,
    board: indexmap::IndexMap<&'a str, &'a Value>,
    agents: Json,
    models: Json,
    total: Json,
    inherited: Option<Json>,
    messages: Messages<'a>,
    findings: Vec<super::Finding>,
}

pub fn summary_json(state: &State, live: bool) -> impl Serialize {
    let head = json!({
        "id": state.header.id,
        "name": state.header.name,
        "status": state.status(live),
        "scripted": state.header.script.is_some(),
        "parent": state.header.parent,
        "events": state.now.event,
        "metrics": { "elapsed_s": state.now.ms as f64 / 1000.0, "retries": state.total.retries, "interventions": state.interventions },
        "tasks": open_tasks(state),
    });
    Summary {
        head,
        result: state.result(),
        board: state.tasks[crate::run::ROOT]
            .keys()
            .iter()
            .map(|(key, version)| (&**key, &state.versions[*version].value))
            .collect(),
        agents: Json::Object(
            state.agents.iter().map(|(agent, record)| (state.label(agent).to_owned(), totals(&record.spend))).collect(),
        ),
        models: Json::Object(state.models.iter().map(|(model, spend)| (model.to_string(), totals(spend))).collect()),
        total: totals(&state.total),
        inherited: state.forked_at.map(|_| totals(&state.inherited)),
        messages: Messages(state),
        findings: super::findings(state, live),
    }
}

pub fn why_json(state: &State, live: bool) -> Json {
    json!({ "status": state.status(live), "tasks": open_tasks(state), "findings": super::findings(state, live) })
}

/// One line for a model call, with its request's body exactly as it was sent.
pub fn call_json(state: &State, id: CallId) -> String {
    let call = &state.calls[id];
    let mut line = call.read(|text, thinking| {
        json!({
            "call": id.number() + 1,
            "event": call.started.event,
            "path": state.path(call.task),
            "agent": state.tasks[call.task].agent.as_ref().map(|agent| state.label(agent)),
            "model": call.model,
            "started_s": call.started.ms as f64 / 1000.0,
            "ended_s": call.ended.map(|ended| ended.ms as f64 / 1000.0),
            "text": text,
            "thinking": thinking,
            "tool_calls": call.tools().iter().map(|tool| json!({ "name": tool.name, "input": tool.input })).collect::<Json>(),
            "stop": call.reply.as_ref().map(|reply| reply.stop()),
            "error": call.fault.as_ref().map(|fault| &fault.message),
            "usage": call.bill().usage,
            "cost_usd": call.bill().usd,
            "estimated": call.bill().estimated,
            "reused": call.is_reused(),
            "inherited": state.forked_at.is_some_and(|event| call.started.event < event),
            "scripted": state.header.script.is_some(),
        })
        .to_string()
    });
    let body = state.texts.get(call.body);
    // A tapped program may have laid its body out on several lines, and a line end in JSON is only ever space.
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&body).is_ok();
    line.pop();
    format!(
        "{line},\"request\":{}}}",
        if is_json { body.replace(['\n', '\r'], " ") } else { Json::from(&*body).to_string() }
    )
}
