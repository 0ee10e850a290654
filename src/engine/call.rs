//! Sending a model call, and what follows from how it ends: a reply, a retry, a fallback or a hold.

use std::collections::HashSet;

use super::compose::{Draft, turn_text};
use super::pack::Thread;
use super::{Engine, Progress, Queue, Stall};
use crate::config::provider_name;
use crate::run::{
    Bill, CallId, Delta, Effect, End, Ending, Entry, Event, Fault, FaultKind, KeptReply, ModelCall, OfferId, Reply,
    Requested, Reservation, Stop, TaskId, Turn, Wait,
};
use crate::swarm::{Limit, Value};
use crate::text;

const FIRST_BACKOFF_MS: u64 = 500;
const LONGEST_BACKOFF_MS: u64 = 8_000;
/// A server that asks for a longer wait than this is left to a person.
const LONGEST_PATIENCE_MS: u64 = 15 * 60_000;

impl Engine {
    pub(super) fn call_model(&mut self, task: TaskId) -> Progress {
        self.within_count(task, Limit::Turns, self.work(task)?.replies + 1)?;
        self.may_start(task)?;
        self.list_servers(task)?;
        self.has_place(task)?;
        match self.setup.draft(&self.state, task)? {
            Some(draft) => self.send(task, draft),
            None => self.finish(task, End::Omitted, None, Vec::new()),
        }
    }

    pub(super) fn send(&mut self, task: TaskId, draft: Draft) -> Progress {
        let model = draft.request.model.clone();
        if !self.is_afresh(task) && (self.answer_from_cache(task, &draft)? || self.take_offer(task, &draft)) {
            return Ok(());
        }
        self.may_differ(task, &draft)?;
        let reserved = self.reserve(task, &model, &draft.most)?;
        self.take_slot(&model)?;
        let cue = self.state.header.script.as_ref().map(|_| self.cue(task, &draft));
        let call = self.record_request(task, &draft, reserved);
        let silence_ms = self.state.agent_of(task).map_or(u64::MAX, |agent| agent.timeout_ms);
        let withholds = self.withholds(task);
        self.effects.push(Effect::Call(ModelCall { call, task, model, body: draft.body, silence_ms, cue, withholds }));
        self.watch_deadlines(task);
        Ok(())
    }

    /// Records a call that is answered without a provider. `first` is what the answer first cost.
    pub(super) fn answer_with(&mut self, task: TaskId, draft: &Draft, reply: KeptReply, first: Bill) {
        let call = self.record_free_request(task, draft, &reply, &first);
        self.record_reply(call, reply.to_reply(), super::reuse::free(&first), None);
        self.ready.push_back(task);
    }

    /// Records a request whose reply is known already. A tapped program is given that reply at once.
    pub(super) fn record_free_request(
        &mut self,
        task: TaskId,
        draft: &Draft,
        reply: &KeptReply,
        first: &Bill,
    ) -> CallId {
        let call = self.record_request(task, draft, Reservation::Reused);
        if self.state.is_tapped() {
            self.effects.push(Effect::Answer { task, answer: Ok((reply.to_reply(), first.usage)) });
        }
        call
    }

    /// Answers a request that an agent with `cache` has made before. False if it has not.
    fn answer_from_cache(&mut self, task: TaskId, draft: &Draft) -> Progress<bool> {
        let twin = self.cached_calls.get(&draft.digest).map(|call| &self.state.calls[*call]);
        let Some(twin) = twin.filter(|_| self.state.agent_of(task).is_some_and(|agent| agent.cache)) else {
            return Ok(false);
        };
        match twin.reply.clone() {
            Some(reply) if reply.is_usable() => self.answer_with(task, draft, reply, twin.bill()),
            None if twin.ended.is_none() => {
                return Err(Stall::Queue(
                    Queue::Twin(draft.digest),
                    Wait::Place("an identical call in flight".to_owned()),
                ));
            }
            _ => return Ok(false),
        }
        self.forgo_offer(task, draft.digest);
        Ok(true)
    }

    pub(super) fn record_request(&mut self, task: TaskId, draft: &Draft, reserved: Reservation) -> CallId {
        let row = &self.state.tasks[task];
        let (step, agent) =
            (row.step.clone().unwrap_or_else(|| row.name.clone()), row.agent.clone().unwrap_or_default());
        if let Some((text, read)) = &draft.prompt {
            let text = self.packer.pack(&self.state.texts, text, &[Thread::Prompts(step)]);
            self.emit(Event::Prompted { task, text, read: read.clone() });
        }
        if let Some((text, mail)) = &draft.mail {
            let text = self.packer.pack(&self.state.texts, text, &[]);
            self.emit(Event::Told { task, text, mail: mail.clone() });
        }
        if draft.summarises {
            self.emit(Event::Warned {
                message: format!("{agent}'s conversation is near its context window, and is being summarised"),
            });
        }
        let body = self.packer.pack(&self.state.texts, &draft.body, &[Thread::Turn(task), Thread::Bodies(agent)]);
        let (call, model, tokens) = (self.state.calls.next_id(), draft.request.model.clone(), draft.prompt_tokens);
        let window = self
            .setup
            .config
            .price(&model)
            .and_then(|price| price.context)
            .filter(|window| Some(*window) != self.state.window(&model));
        let request = Requested {
            task,
            call,
            model,
            body,
            digest: draft.digest,
            binding: draft.binding,
            tokens,
            reserved,
            window,
            summarises: draft.summarises,
        };
        self.emit(Event::Requested(Box::new(request)));
        self.index_call(call);
        call
    }

    /// Keeps the first good call of each request that an agent with `cache` makes.
    fn index_call(&mut self, id: CallId) {
        let Some(call) = self.state.calls.get(id) else { return };
        let is_good = |call: &CallId| self.state.calls[*call].reply.as_ref().is_some_and(|reply| reply.is_usable());
        if self.state.agent_of(call.task).is_some_and(|agent| agent.cache)
            && !self.cached_calls.get(&call.digest).is_some_and(is_good)
        {
            self.cached_calls.insert(call.digest, id);
        }
    }

    pub(super) fn index_caches(&mut self) {
        if self.state.spec().agents.values().any(|agent| agent.cache) {
            (0..self.state.calls.len()).for_each(|call| self.index_call(call.into()));
        }
        if !self.state.spec().tools.is_empty() {
            (0..self.state.tasks.len()).for_each(|task| self.index_tool(task.into()));
        }
    }

    /// What a script can read of a request.
    fn cue(&self, task: TaskId, draft: &Draft) -> Value {
        let (state, request) = (&self.state, &draft.request);
        let (row, work) = (&state.tasks[task], self.work(task).ok());
        let texts: Vec<String> = request.turns.iter().map(turn_text).collect();
        let recorded = row.opening.or(row.told().first().copied()).map(|text| state.texts.get(text));
        let prompt = draft
            .prompt
            .as_ref()
            .map(|(text, _)| text.clone())
            .or(recorded)
            .or(draft.mail.as_ref().map(|(text, _)| text.clone()));
        let since_reply =
            request.turns.iter().rposition(|turn| matches!(turn, Turn::Assistant { .. })).map_or(0, |index| index + 1);
        let replies = row
            .agent
            .as_ref()
            .and_then(|agent| state.agents.get(agent))
            .map_or(0, |record| record.replies + record.spend.in_flight);
        let step = state.step_above(task).and_then(|key| state.spec().steps.get(key));
        Value::from_pairs([
            ("agent", Value::from(state.agent_of(task).map(|agent| &*agent.id))),
            ("step", step.map(|step| &*step.id).into()),
            ("path", state.path(task).into()),
            ("model", request.model.as_str().into()),
            ("system", request.system.as_str().into()),
            ("prompt", prompt.unwrap_or_default().into()),
            ("last", texts[since_reply..].join("\n").into()),
            ("request", format!("{}\n{}", request.system, texts.join("\n")).into()),
            ("turn", work.map_or(1, |work| work.replies + 1).into()),
            ("call", (replies + 1).into()),
            ("attempt", work.map_or(1, |work| work.failures + 1).into()),
        ])
    }

    pub(super) fn streamed(&mut self, call: CallId, delta: Delta) {
        if self.state.calls[call].ended.is_none() {
            self.emit(Event::Streamed { call, delta });
        }
    }

    pub(super) fn record_ending(&mut self, call: CallId, ending: Ending) {
        let bill = self.bill(call, &ending);
        match ending.result {
            Ok(reply) => self.record_reply(call, reply, bill, None),
            Err(fault) => self.emit(Event::Failed { call, fault, bill }),
        }
        self.settle_accounts(call);
    }

    pub(super) fn record_reply(&mut self, call: CallId, mut reply: Reply, bill: Bill, offer: Option<OfferId>) {
        if !reply.tools.is_empty() && !self.state.is_tapped() {
            self.give_ids(self.state.calls[call].task, &mut reply);
        }
        let text = self.state.texts.next_id();
        self.emit(Event::Replied { call, reply: reply.into(), bill, offer });
        if let Some(whole) = &self.state.calls[call].reply {
            self.packer.learn(text, 0, whole.text());
        }
    }

    /// Some servers give no id, or the same one in every reply. A conversation must pair each call with one result.
    fn give_ids(&self, task: TaskId, reply: &mut Reply) {
        let row = &self.state.tasks[task];
        let entries = row.work.iter().flat_map(|work| work.history.iter().copied()).chain(self.state.entries(task));
        let replies = entries
            .filter_map(|entry| if let Entry::Reply(call) = entry { Some(&self.state.calls[call]) } else { None });
        let mut taken: HashSet<std::borrow::Cow<str>> =
            replies.flat_map(|call| call.tools()).map(|call| call.id.as_str().into()).collect();
        for call in &mut reply.tools {
            if call.id.is_empty() || taken.contains(call.id.as_str()) {
                // Nine letters and digits, which is all that Mistral takes.
                call.id = (taken.len()..)
                    .map(|number| format!("call{number:05}"))
                    .find(|id| !taken.contains(id.as_str()))
                    .unwrap_or_default();
            }
            taken.insert(call.id.clone().into());
        }
    }

    pub(super) fn called(&mut self, id: CallId, ending: Ending) {
        if self.state.calls[id].ended.is_some() {
            return;
        }
        self.record_ending(id, ending);
        let call = &self.state.calls[id];
        let task = call.task;
        let progress = match (call.fault.as_deref().cloned(), call.reply.as_ref().map(|reply| reply.stop())) {
            _ if self.state.is_tapped() => return self.ready.push_back(task),
            (Some(fault), _) => self.after_fault(id, &fault),
            (_, Some(Stop::CutOff)) => Err(Stall::Error(format!(
                "the reply was cut off after {} tokens; raise the agent's `max_tokens` in the file and `reload`, or ask for less",
                call.bill().usage.output
            ))),
            (_, Some(Stop::Refused(why))) => Err(Stall::Error(format!("the model refused: {why}"))),
            _ => Ok(()),
        };
        self.ready.extend(progress.is_ok().then_some(task));
        self.conclude(task, progress, None);
    }

    fn after_fault(&mut self, call: CallId, fault: &Fault) -> Progress {
        let (task, model) = (self.state.calls[call].task, self.state.calls[call].model.clone());
        let summarising = self.state.calls[call].summarises;
        let (work, agent) = (self.work(task)?, self.state.agent_of(task));
        let (failures, has_history) = (work.failures, work.history.len() > 1);
        let can_fall_back =
            agent.is_some_and(|agent| work.fallback < agent.fallback.len()) && self.state.header.model.is_none();
        let has_retries = agent.is_some_and(|agent| failures <= agent.retries);
        // The spread comes from the call's number, so that calls that failed together do not return together.
        let backoff = (FIRST_BACKOFF_MS << failures.saturating_sub(1).min(8)).min(LONGEST_BACKOFF_MS)
            * (100 - u64::from(call.number()) * 7 % 26)
            / 100;
        let delay = fault.retry_after_ms.unwrap_or(backoff);
        let until_ms = self.state.now.ms + delay.min(LONGEST_PATIENCE_MS) + 1;
        if fault.kind == FaultKind::RateLimit && delay <= LONGEST_PATIENCE_MS {
            let not_before = self.not_before.entry(provider_name(&model).into()).or_default();
            *not_before = until_ms.max(*not_before);
        }
        let is_passing = match fault.kind {
            FaultKind::Account => {
                return Err(self.refusal(provider_name(&model), &fault.message).into());
            }
            FaultKind::Overflow if has_history && !summarising => return Ok(()),
            FaultKind::Passing | FaultKind::RateLimit | FaultKind::Cut => true,
            FaultKind::Timeout => !can_fall_back,
            FaultKind::Overflow | FaultKind::Rejected => false,
        };
        if is_passing && has_retries && delay <= LONGEST_PATIENCE_MS {
            return Err(Wait::Retry { until_ms }.into());
        }
        if can_fall_back {
            self.emit(Event::FellBack { task });
            return Ok(());
        }
        Err(Stall::Error(match fault.kind {
            _ if delay > LONGEST_PATIENCE_MS => {
                format!("{model}: {}; it asks for a wait of {}", fault.message, text::span(delay))
            }
            FaultKind::Overflow => {
                format!("{model}: {}; shorten the prompt, or use a model with a larger context", fault.message)
            }
            _ if failures > 1 => format!("{model} failed {failures} times: {}", fault.message),
            _ => format!("{model}: {}", fault.message),
        }))
    }
}
