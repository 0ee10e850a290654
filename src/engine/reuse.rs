//! Answers from another recording, for requests that have not changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::Engine;
use super::compose::Draft;
use crate::config::Secrets;
use crate::run::{Bill, Call, CallId, End, Event, JsonText, Offer, OfferId, State, TaskId, Wait};
use crate::swarm::Value;
use crate::text::Name;

/// Offers are written in inputs of this many, since a reader bounds the size of one.
const OFFERS_AN_INPUT: usize = 1024;

/// What a task in flight will be given from a recording.
pub(super) enum Replay {
    Reply(CallId, OfferId),
    Result(End, Value),
}

#[derive(Default)]
pub(super) struct Reuse {
    /// The offers that no call has taken, by digest and path.
    unused: BTreeSet<(u64, Name, OfferId)>,
    /// For a request that had failed, the model that answered in its place.
    fallbacks: HashMap<(u64, Name), Name>,
    /// By the event at which each first came. They are given in that order, which decides who reads what mail when.
    pub pending: BTreeMap<(u32, TaskId), Replay>,
}

fn is_under(path: &str, above: &str) -> bool {
    path.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '[']))
}

fn offer_of(source: &State, call: &Call) -> Option<Arc<Offer>> {
    let reply = call.reply.clone().filter(|reply| reply.is_usable() || source.is_tapped())?;
    let earlier = source.calls_from(call.previous).map(|(_, call)| call);
    let failed = earlier.take_while(|other| other.fault.is_some()).filter(|other| other.model != call.model);
    Some(Arc::new(Offer {
        path: source.path(call.task).into(),
        model: call.model.clone(),
        digest: call.digest,
        failed: failed.map(|other| other.digest).collect(),
        event: call.ended?.event,
        reply,
        bill: call.bill(),
    }))
}

/// The other recording may hold a key that was not known when it was made.
fn blanked(offer: Arc<Offer>, secrets: &Secrets) -> Arc<Offer> {
    let reply = &offer.reply;
    let data = reply.tools().iter().map(|call| &call.input).chain(reply.native()).map(JsonText::text);
    if !data.chain([reply.text(), reply.thinking()]).any(|said| secrets.appear_in(said)) {
        return offer;
    }
    let mut reply = reply.to_reply();
    secrets.blank_json(&mut reply);
    Arc::new(Offer { reply: reply.into(), ..Offer::clone(&offer) })
}

/// The bill of a free answer that first came with `first`.
pub(super) fn free(first: &Bill) -> Bill {
    let saved_usd = first.usd.filter(|usd| *usd > 0.0).unwrap_or(first.saved_usd);
    Bill { usage: first.usage, usd: Some(0.0), estimated: false, saved_usd }
}

impl Reuse {
    pub fn of(state: &State) -> Self {
        let mut reuse = Self::default();
        state.unused_offers().for_each(|(id, offer)| reuse.add(id, offer));
        reuse
    }

    fn add(&mut self, id: OfferId, offer: &Offer) {
        self.unused.insert((offer.digest, offer.path.clone(), id));
        self.fallbacks.extend(offer.failed.iter().map(|failed| ((*failed, offer.path.clone()), offer.model.clone())));
    }

    /// Takes the first unused answer that this very task had to this request.
    fn take_own(&mut self, digest: u64, path: &Name) -> Option<OfferId> {
        let edge = |id| (digest, path.clone(), id);
        self.unused.extract_if(edge(OfferId::FIRST)..=edge(OfferId::LAST), |_| true).next().map(|(.., id)| id)
    }

    /// Takes another task's: the last, which its own task is the least likely to come for.
    fn take_any(&mut self, digest: u64) -> Option<OfferId> {
        let edge = |path: &str| (digest, Name::from(path), OfferId::FIRST);
        let found = self.unused.range(edge("")..edge("\u{10ffff}")).next_back()?.clone();
        self.unused.take(&found).map(|(.., id)| id)
    }

    /// The path of the first task whose answer has not been asked for.
    pub fn first_unused(&self) -> Option<&Name> {
        self.unused.iter().min_by_key(|(.., id)| *id).map(|(_, path, _)| path)
    }
}

impl Engine {
    /// Records the whole replies that `source` had after an event, for this run to use.
    pub fn take_replies(&mut self, source: &State, after_event: u32) {
        let later = source.calls.iter().filter(|(_, call)| call.ended.is_some_and(|ended| ended.event > after_event));
        let own = later.filter_map(|(_, call)| offer_of(source, call));
        // A fork of a fork is owed what its parent was, but a run must be compared with what really happened.
        let handed_down = source.unused_offers().filter(|_| self.state.forked_at.is_some());
        let offers = own.chain(handed_down.map(|(_, offer)| offer.clone()));
        let offers = offers.filter(|offer| !self.is_at_the_fork(&offer.path));
        let offers: Vec<_> = offers.map(|offer| blanked(offer, &self.setup.secrets)).collect();
        for (number, offer) in (1_usize..).zip(offers) {
            self.reuse.add(self.state.offers.next_id(), &offer);
            self.emit(Event::Offered(offer));
            if number.is_multiple_of(OFFERS_AN_INPUT) {
                self.close_input();
            }
        }
    }

    fn is_at_the_fork(&self, path: &str) -> bool {
        self.state.afresh.as_ref().is_some_and(|step| is_under(path, step))
    }

    /// Whether a person has asked for this task's call to be really made.
    pub(super) fn is_afresh(&self, task: TaskId) -> bool {
        let is_retried = self.work(task).is_ok_and(|work| work.never_reuses);
        !self.is_offline()
            && (is_retried || (self.state.afresh.is_some() && self.is_at_the_fork(&self.state.path(task))))
    }

    /// Strikes out the offer for a request that an agent's cache has answered.
    pub(super) fn forgo_offer(&mut self, task: TaskId, digest: u64) {
        if !self.reuse.unused.is_empty() {
            self.reuse.take_own(digest, &self.state.path(task).into());
        }
    }

    /// Starts a call that an offer will answer, or goes to the fallback that has one. False if there is neither.
    pub(super) fn take_offer(&mut self, task: TaskId, draft: &Draft) -> bool {
        if self.reuse.unused.is_empty() {
            return false;
        }
        let path: Name = self.state.path(task).into();
        let own = self.reuse.take_own(draft.digest, &path);
        if own.is_none() && self.had_fallen_back(task, (draft.digest, path)) {
            self.emit(Event::FellBack { task });
            self.ready.push_front(task);
            return true;
        }
        let Some(id) = own.or_else(|| self.reuse.take_any(draft.digest)) else { return false };
        let Some(offer) = self.state.offers[id].clone() else { return false };
        let call = self.record_free_request(task, draft, &offer.reply, &offer.bill);
        self.reuse.pending.insert((offer.event, task), Replay::Reply(call, id));
        true
    }

    fn had_fallen_back(&self, task: TaskId, request: (u64, Name)) -> bool {
        let (Some(model), Some(agent), Ok(work)) =
            (self.reuse.fallbacks.get(&request), self.state.agent_of(task), self.work(task))
        else {
            return false;
        };
        self.state.header.model.is_none() && agent.fallback.iter().skip(work.fallback).any(|next| next == model)
    }

    /// Gives the earliest of the pending answers. False if there is none.
    pub(super) fn replay_one(&mut self) -> bool {
        let Some(((_, task), replay)) = self.reuse.pending.pop_first() else { return false };
        match replay {
            Replay::Reply(call, id) => match self.state.offers[id].clone() {
                Some(offer) if self.state.calls[call].ended.is_none() => {
                    self.record_reply(call, offer.reply.to_reply(), free(&offer.bill), Some(id));
                    self.settle_accounts(call);
                    self.ready.push_back(task);
                }
                cut => cut.into_iter().for_each(|offer| self.reuse.add(id, &offer)),
            },
            Replay::Result(end, value) if matches!(self.state.tasks[task].wait(), Some(Wait::Tool { .. })) => {
                let stored = self.store(&value);
                self.end(task, end, Some(stored), Vec::new());
            }
            Replay::Result(..) => {}
        }
        true
    }
}
