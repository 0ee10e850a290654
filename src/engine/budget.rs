//! Money and places: what a call must reserve, which accounts it draws on, and what it is charged.

use super::{Alarm, Engine, Progress, Queue, Stall};
use crate::config::{Usage, provider_name};
use crate::run::{Bill, CallId, Ending, ErrorCause, Event, Reservation, State, TaskId, TaskKind, Totals, Wait, Who};
use crate::swarm::Limit;
use crate::text;

/// What the results of one hosted search may add to a prompt.
const TOKENS_A_SEARCH: u64 = 10_000;
const WARNING_SHARE: f64 = 0.8;
/// Sums of prices are not exact, and a call that fits to the cent must fit.
const ROUNDING: f64 = 1e-9;

struct Account {
    /// Whose limits apply.
    owner: Who,
    queue: Who,
    spend: Totals,
}

/// The most that a call could use.
pub(super) fn worst_case(prompt_tokens: u64, max_tokens: u32, searches: u32, writes_cache: bool) -> Usage {
    let prompt = prompt_tokens + u64::from(searches) * TOKENS_A_SEARCH;
    let (input, cache_write) = if writes_cache { (0, prompt) } else { (prompt, 0) };
    Usage { input, cache_write, cache_read: 0, output: max_tokens.into(), searches: searches.into() }
}

impl Engine {
    fn accounts(&self, task: TaskId) -> Vec<Account> {
        let state = &self.state;
        let account = |who: Who, spend: Option<&Totals>| Account {
            owner: who.clone(),
            queue: who,
            spend: spend.cloned().unwrap_or_default(),
        };
        let mut accounts = Vec::with_capacity(4);
        if let Some(agent) = &state.tasks[task].agent {
            accounts.push(account(Who::Agent(agent.clone()), state.agents.get(agent).map(|record| &record.spend)));
        }
        for (id, above) in state.upward(task).filter(|(_, above)| above.kind == TaskKind::Swarm) {
            let spend = above.group.as_ref().and_then(|group| group.spend.as_deref());
            accounts.extend(
                above.step.clone().map(|step| Account { owner: Who::Step(step), ..account(Who::Task(id), spend) }),
            );
        }
        accounts.push(account(Who::Run, Some(&state.total)));
        for account in accounts.iter_mut().filter(|_| self.trial.is_some()) {
            self.earlier_spend.get(&account.queue).inspect(|earlier| account.spend.absorb(earlier));
        }
        accounts
    }

    /// Counts what an earlier try of this trial spent against every limit.
    pub fn count_in(&mut self, earlier: &State) {
        let agents = earlier.agents.iter().map(|(agent, record)| (Who::Agent(agent.clone()), &record.spend));
        let above = self.trial.into_iter().flat_map(|trial| earlier.upward(trial.task));
        let sub_swarms = above.filter_map(|(id, task)| Some((Who::Task(id), task.group.as_ref()?.spend.as_deref()?)));
        for (who, spend) in agents.chain(sub_swarms).chain([(Who::Run, &earlier.total)]) {
            self.earlier_spend.entry(who).or_default().absorb(spend);
        }
    }

    /// Passes when the call has a place among those in flight. This is checked before its request is built.
    pub(super) fn has_place(&self, task: TaskId) -> Progress {
        let is_full = |account: &Account| {
            self.state
                .limit(&account.owner, Limit::Concurrency)
                .is_some_and(|most| f64::from(account.spend.in_flight) >= most)
        };
        match self.accounts(task).into_iter().find(is_full) {
            Some(full) => Err(Stall::Queue(
                Queue::Account(full.queue),
                Wait::Place("a place among the calls in flight".to_owned()),
            )),
            None => Ok(()),
        }
    }

    pub(super) fn reserve(&self, task: TaskId, model: &str, most: &Usage) -> Progress<Reservation> {
        let price = self.setup.config.price(model).and_then(|price| price.at_most(most));
        let (limit, needed) = price.map_or((Limit::Tokens, most.total() as f64), |usd| (Limit::Cost, usd));
        let mut crowded = None;
        for Account { owner, queue, spend } in self.accounts(task) {
            let Some(allowed) = self.state.limit(&owner, limit) else { continue };
            let (spent, reserved) = match limit {
                Limit::Cost => (spend.usd, spend.reserved_usd),
                _ => (spend.unpriced_tokens as f64, spend.reserved_tokens as f64),
            };
            if spent + needed > allowed + ROUNDING {
                let show = |amount: f64| {
                    if limit == Limit::Cost { text::dollars(amount) } else { text::quantity(amount as u64) }
                };
                let message = format!(
                    "the next call may take {}, and {} has used {} of its `{}` limit of {}",
                    show(needed),
                    self.state.name_of(&owner),
                    show(spent),
                    limit.name(),
                    show(allowed)
                );
                return Err(Wait::Limit { limit, who: owner, needed: spent + needed, message }.into());
            } else if spent + reserved + needed > allowed + ROUNDING {
                crowded = Some(queue);
            }
        }
        match crowded {
            Some(queue) => Err(Stall::Queue(
                Queue::Account(queue),
                Wait::Place(format!("calls in flight to free part of `{}`", limit.name())),
            )),
            // Rounded up to a millionth, which keeps the recording short.
            None => {
                Ok(price.map_or(Reservation::Tokens(most.total()), |usd| Reservation::Usd((usd * 1e6).ceil() / 1e6)))
            }
        }
    }

    /// The hold of a call to a provider that has refused the key or the account.
    pub(super) fn refusal(&self, provider: &str, said: &str) -> Wait {
        let variable = self.setup.config.providers.get(provider).and_then(|provider| provider.key_env.as_ref());
        let variable = variable.filter(|name| !said.contains(*name)).map(|name| format!(" (its key is {name})"));
        Wait::Error {
            message: format!("{provider}: {said}{}", variable.unwrap_or_default()),
            cause: ErrorCause::Account,
        }
    }

    /// Takes the provider's next slot, or waits for it.
    pub(super) fn take_slot(&mut self, model: &str) -> Progress {
        let (provider, now) = (provider_name(model), self.state.now.ms);
        if let Some(message) = self.state.control.refusals.get(provider) {
            return Err(self.refusal(provider, message).into());
        }
        if let Some(&at) = self.not_before.get(provider).filter(|at| **at > now) {
            self.alarms.insert((at, Alarm::Provider(provider.into())));
            return Err(Stall::Queue(
                Queue::Provider(provider.into()),
                Wait::Place(format!("the rate limit of {provider}")),
            ));
        }
        let rate = self.setup.config.providers.get(provider).and_then(|provider| provider.requests_per_minute);
        if let Some(rate) = rate.filter(|_| self.state.header.script.is_none()) {
            self.not_before.insert(provider.into(), now + 60_000_u64.div_ceil(rate.into()));
        }
        Ok(())
    }

    pub(super) fn bill(&self, call: CallId, ending: &Ending) -> Bill {
        let call = &self.state.calls[call];
        if call.is_reused() {
            return super::reuse::free(&Bill::default());
        }
        let usage = ending.usage.unwrap_or_else(|| {
            let said = |text: &str, thinking: &str| text::tokens(text) + text::tokens(thinking);
            let rest = ending.result.as_ref().map_or(0, |reply| {
                said(&reply.text, &reply.thinking)
                    + reply.tools.iter().map(|tool| text::tokens(tool.input.text())).sum::<u64>()
            });
            Usage { input: call.prompt_tokens(), output: call.read(said) + rest, ..Usage::default() }
        });
        let cost =
            |usage: &Usage| self.setup.config.price(&call.model)?.cost(usage, self.state.epoch_ms + call.started.ms);
        let uncached = Usage { input: usage.prompt(), cache_read: 0, cache_write: 0, ..usage };
        let saved = cost(&uncached).zip(cost(&usage)).map_or(0.0, |(without, with)| (without - with).max(0.0));
        let tidy = |usd: f64| (usd * 1e12).round() / 1e12;
        let usd = ending.charged.filter(|usd| usd.is_finite() && *usd >= 0.0).or(cost(&usage)).map(tidy);
        Bill { usage, usd, estimated: ending.usage.is_none(), saved_usd: tidy(saved) }
    }

    /// After a call has ended: frees its place, and warns of a limit that it has brought near.
    pub(super) fn settle_accounts(&mut self, call: CallId) {
        let call = &self.state.calls[call];
        let (charged, digest) = (call.bill().usd.filter(|_| !call.is_reused()).unwrap_or_default(), call.digest);
        for Account { owner, queue, spend } in self.accounts(call.task) {
            self.thaw(Queue::Account(queue));
            let Some(allowed) = self.state.limit(&owner, Limit::Cost) else { continue };
            if spend.usd >= allowed * WARNING_SHARE && spend.usd - charged < allowed * WARNING_SHARE {
                let (who, share) = (self.state.name_of(&owner), (spend.usd / allowed * 100.0).floor());
                let message = format!(
                    "{who} has passed 80% of its `cost` limit of {}: {share}% is spent",
                    text::dollars(allowed)
                );
                self.emit(Event::Warned { message });
            }
        }
        self.thaw(Queue::Twin(digest));
    }
}
