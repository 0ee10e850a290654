//! Findings about model calls: their failures, their size, their shape and their cost.

use super::{Finding, Lint, MOST_OF_A_KIND, Run, finding};
use crate::run::{Call, FaultKind, Who};
use crate::swarm::Limit;
use crate::text::{self, counted, dollars, quantity};

const RECENT_CALLS: usize = 20;
/// Stands in for the window of a model that has no known one, to judge growth by.
const USUAL_WINDOW: u64 = 200_000;

pub(super) struct RetryStorm;

impl Lint for RetryStorm {
    fn kind(&self) -> &'static str {
        "retry_storm"
    }

    fn look(&self, run: &Run) -> Vec<Finding> {
        let state = run.state;
        let recent: Vec<&Call> = state
            .calls
            .iter()
            .rev()
            .map(|(_, call)| call)
            .filter(|call| call.ended.is_some())
            .take(RECENT_CALLS)
            .collect();
        let is_passing = |kind| matches!(kind, FaultKind::Passing | FaultKind::RateLimit | FaultKind::Timeout);
        let failed: Vec<_> = recent
            .iter()
            .filter_map(|call| Some((*call, call.fault.as_deref().filter(|fault| is_passing(fault.kind))?)))
            .collect();
        let stuck =
            failed.iter().find(|(call, _)| state.tasks[call.task].work.as_ref().is_some_and(|work| work.failures >= 3));
        let Some((call, fault)) = stuck.or(failed
            .first()
            .filter(|_| failed.len() >= 5 && failed.len() * 3 >= recent.len() && !state.is_finished()))
        else {
            return Vec::new();
        };
        let at_once = state.limit(&Who::Run, Limit::Concurrency).unwrap_or(16.0).min(state.open.len() as f64);
        let calmer = format!("limit concurrency {}", (at_once / 2.0).floor().max(1.0));
        let several = state.count(crate::run::Standing::Failed) > 1;
        let release = run.release(call.task).map(|one| if several { "retry *".to_owned() } else { one });
        let evidence = vec![
            format!("{}: {}", call.model, text::clip(&fault.message, 200)),
            "`model AGENT MODEL` moves an agent to another provider".to_owned(),
        ];
        vec![finding(
            format!("{} of the last {} calls failed", failed.len(), recent.len()),
            evidence,
            release.into_iter().chain([calmer]).collect(),
        )]
    }
}

pub(super) struct FullContext;

impl Lint for FullContext {
    fn kind(&self) -> &'static str {
        "context"
    }

    fn look(&self, run: &Run) -> Vec<Finding> {
        let state = run.state;
        run.in_turns(|turn, task, agent| {
            let last = state.last_call(turn)?;
            let answered = state
                .calls_from(task.last_call)
                .map(|(_, call)| call)
                .filter(|call| call.fault.is_none() && !call.summarises);
            let sizes: Vec<u64> = answered.take(4).map(Call::context_tokens).collect();
            let (size, window) = (sizes.first().copied().unwrap_or(last.prompt_tokens()), state.window(&last.model));
            let step = window.unwrap_or(USUAL_WINDOW) / 20;
            let summary = match window {
                _ if last.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Overflow) => {
                    format!("{agent}'s request no longer fits {}", last.model)
                }
                Some(window) if size * 10 >= window * 8 => {
                    format!("{agent}'s context is {}% full", size * 100 / window.max(1))
                }
                _ if sizes.len() == 4 && sizes.windows(2).all(|pair| pair[0] >= pair[1] + step) => {
                    format!("{agent}'s context is growing fast, and is at {} tokens", quantity(size))
                }
                _ => return None,
            };
            let evidence = format!(
                "the last requests of {}: {} tokens",
                state.path(turn),
                text::listing(sizes.iter().rev().map(|size| quantity(*size)))
            );
            let fix = match task.work.as_ref().is_some_and(|work| !work.history.is_empty()) {
                true => [format!("forget {agent}")].into_iter().chain(run.release(turn)).collect(),
                false if last.fault.is_some() => vec![format!("skip {}", state.exact_path(turn))],
                false => run.advise(
                    turn,
                    agent,
                    "Your context is nearly full. Call no more tools, and answer with what you have.",
                ),
            };
            Some(finding(summary, vec![evidence], fix))
        })
    }
}

pub(super) struct MisshapenReplies;

impl Lint for MisshapenReplies {
    fn kind(&self) -> &'static str {
        "shape"
    }

    fn look(&self, run: &Run) -> Vec<Finding> {
        let state = run.state;
        run.in_turns(|turn, task, agent| {
            let corrections =
                task.work.as_ref().map(|work| work.corrections).filter(|corrections| *corrections >= 2)?;
            let told = state.texts.get(*task.told().last()?);
            let summary = format!(
                "{agent}'s reply in {} has failed its shape {}",
                state.path(turn),
                counted(corrections as usize, "time")
            );
            let evidence = vec![
                text::clip(told.lines().next()?, 240),
                format!("`reply {} TEXT` supplies the value by hand", state.exact_path(turn)),
            ];
            Some(finding(
                summary,
                evidence,
                run.advise(
                    turn,
                    agent,
                    "Reply with the JSON value alone: no prose, no fence, and every required field.",
                ),
            ))
        })
    }
}

pub(super) struct BudgetHog;

impl Lint for BudgetHog {
    fn kind(&self) -> &'static str {
        "budget"
    }

    fn look(&self, Run { state, .. }: &Run) -> Vec<Finding> {
        let Some(budget) =
            state.limit(&Who::Run, Limit::Cost).filter(|_| !state.is_finished() && state.agent_names().len() > 1)
        else {
            return Vec::new();
        };
        let is_unchecked = |agent: &crate::text::Name| state.limit(&Who::Agent(agent.clone()), Limit::Cost).is_none();
        let hogs = state.agents.iter().filter(|(agent, record)| {
            record.spend.usd > budget / 2.0 && record.spend.usd > state.total.usd * 0.7 && is_unchecked(agent)
        });
        let report = |(agent, record): (&crate::text::Name, &crate::run::AgentRecord)| {
            let (agent, spent) = (state.label(agent), record.spend.usd);
            let evidence = format!(
                "{} in {}; all others together: {}",
                dollars(spent),
                counted(record.spend.calls as usize, "call"),
                dollars(state.total.usd - spent)
            );
            let cap = ((spent + (budget - state.total.usd).max(0.0) / 2.0) * 100.0).ceil() / 100.0;
            finding(
                format!("{agent} has spent {:.0}% of the run's {}", spent / budget * 100.0, dollars(budget)),
                vec![evidence],
                vec![format!("limit {agent} cost {cap}")],
            )
        };
        hogs.take(MOST_OF_A_KIND).map(report).collect()
    }
}
