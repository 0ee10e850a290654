//! Tells a program's agents apart, names them, and infers what passes between them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::request::Inspected;
use crate::run::Reply;
use crate::text::Name;

const RECENT_REPLIES: usize = 64;
/// A shorter reply, such as "Yes.", turns up in requests by chance.
const SHORTEST_REPLY: usize = 12;
const DATE_WORDS: &str = "monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun january \
    february march april may june july august september october november december jan feb mar apr jun jul aug sep oct nov dec am pm";
const FILLER: [&str; 10] = ["a", "an", "the", "our", "helpful", "very", "expert", "senior", "experienced", "ai"];
const PHRASE_ENDS: [&str; 14] =
    ["that", "who", "which", "for", "and", "with", "in", "at", "of", "to", "on", "whose", "specializing", "working"];

struct Said {
    agent: Name,
    text: Arc<str>,
    heard_by: Vec<Name>,
}

#[derive(Default)]
pub(super) struct Agents {
    by_fingerprint: HashMap<String, Name>,
    replies: VecDeque<Said>,
    /// Calls to hand-off tools whose results have not been sent yet, by id.
    transfers: HashMap<String, (Name, String)>,
}

/// A system prompt without the dates, counters and ids that change from call to call.
fn steady_part(system: &str) -> String {
    let spaced: String =
        system.to_lowercase().chars().flat_map(|c| if c.is_ascii() { vec![c] } else { vec![' ', c, ' '] }).collect();
    let words = spaced.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|word| !word.is_empty());
    let changes = |word: &str| {
        word.contains(|c: char| c.is_numeric())
            || DATE_WORDS.split(' ').any(|date| date == word)
            || "一二三四五六日天".contains(word)
    };
    words.filter(|word| !changes(word)).collect::<Vec<_>>().join(" ")
}

fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").chars().take(32).collect()
}

/// A short name from the role that a system prompt gives.
fn role_in(system: &str) -> Option<String> {
    // The Agents SDK recommends this opening for every agent that hands off.
    let system = system.split_once("in your conversation with the user.").map_or(system, |(_, own)| own);
    let lower = system.chars().take(2000).collect::<String>().to_lowercase();
    let openings = ["you are ", "you're ", "i am ", "act as ", "your role is ", "你是", "您是", "我是"];
    let role = openings.iter().filter_map(|opening| lower.find(opening).map(|at| (at, at + opening.len()))).min();
    let phrase = lower[role.map_or(0, |(_, after)| after)..]
        .split(|c: char| ".,:;!\n(，。：；！".contains(c))
        .find(|phrase| !phrase.trim().is_empty())?;
    let phrase =
        phrase.rsplit('的').next()?.trim_start_matches("一个").trim_start_matches("一名").trim_start_matches("一位");
    let words = phrase.split_whitespace().take_while(|word| !PHRASE_ENDS.contains(word));
    let words: Vec<&str> = words
        .filter(|word| !FILLER.contains(word) && *word != "you" && !word.contains(|c: char| c.is_ascii_digit()))
        .collect();
    let chosen = if role.is_some() { &words[words.len().saturating_sub(2)..] } else { &words[..words.len().min(2)] };
    Some(slug(&chosen.join(" "))).filter(|name| !name.is_empty())
}

impl Agents {
    /// The agent that makes a request, and the other agents' words that it is seeing for the first time.
    pub fn identify(&mut self, header: Option<&str>, request: &Inspected) -> (Name, Vec<(Name, Arc<str>)>) {
        let transfer = request.results.iter().rev().find_map(|result| self.transfers.remove(&result.id));
        let agent = header
            .map(slug)
            .filter(|name| !name.is_empty())
            .map_or_else(|| self.by_prompt(request, transfer.as_ref()), Name::from);
        let mut handoffs: Vec<(Name, Arc<str>)> =
            transfer.map(|(from, tool)| (from, tool.into())).filter(|(from, _)| *from != agent).into_iter().collect();
        for said in self.replies.iter_mut().rev().filter(|said| said.agent != agent && !said.heard_by.contains(&agent))
        {
            let opening = &said.text.trim()[..said.text.trim().floor_char_boundary(200)];
            if request.texts.iter().chain([&request.system]).any(|text| text.contains(opening)) {
                said.heard_by.push(agent.clone());
                let handoff = (said.agent.clone(), said.text.clone());
                handoffs.extend((!handoffs.contains(&handoff)).then_some(handoff));
            }
        }
        (agent, handoffs)
    }

    fn by_prompt(&mut self, request: &Inspected, transfer: Option<&(Name, String)>) -> Name {
        let mut tools = request.tools.clone();
        tools.sort();
        let fingerprint = format!("{} | {}", steady_part(&request.system), tools.join(" "));
        if let Some(known) = self.by_fingerprint.get(&fingerprint) {
            return known.clone();
        }
        let handed_to = transfer.and_then(|(_, tool)| tool.split_once("_to_")).map(|(_, name)| slug(name));
        let base = handed_to.or_else(|| role_in(&request.system)).unwrap_or_else(|| "agent".to_owned());
        let names = std::iter::once(base.clone()).chain((2..).map(|number| format!("{base}-{number}")));
        let name: Name = names
            .into_iter()
            .find(|name| self.by_fingerprint.values().all(|taken| **taken != *name))
            .unwrap_or(base.clone())
            .into();
        self.by_fingerprint.insert(fingerprint, name.clone());
        name
    }

    pub fn hear(&mut self, agent: &Name, text: &str, reply: &Reply) {
        let is_transfer = |name: &str| ["transfer", "handoff", "hand_off"].iter().any(|word| name.starts_with(word));
        self.transfers.extend(
            reply
                .tools
                .iter()
                .filter(|call| is_transfer(&call.name))
                .map(|call| (call.id.clone(), (agent.clone(), call.name.clone()))),
        );
        if text.trim().len() >= SHORTEST_REPLY {
            self.replies.drain(..self.replies.len().saturating_sub(RECENT_REPLIES - 1));
            self.replies.push_back(Said { agent: agent.clone(), text: text.into(), heard_by: Vec::new() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(agents: &mut Agents, system: &str) -> String {
        agents.identify(None, &Inspected { system: system.to_owned(), ..Inspected::default() }).0.to_string()
    }

    #[test]
    fn a_name_survives_a_date_and_a_counter() {
        let mut agents = Agents::default();
        assert_eq!(
            name(
                &mut agents,
                "Today is Monday, 4 January 2027. You are a helpful research assistant who cites. Round 1."
            ),
            "research-assistant"
        );
        assert_eq!(
            name(
                &mut agents,
                "Today is Tuesday, 2 February 2027. You are a helpful research assistant who cites. Round 12."
            ),
            "research-assistant"
        );
        assert_eq!(name(&mut agents, "You are a research assistant. Be rude."), "research-assistant-2");
        assert_eq!(name(&mut agents, "今天是2027年1月4日星期一。你是一名严格的审稿人。"), "审稿人");
        assert_eq!(name(&mut agents, "今天是2027年1月5日星期二。你是一名严格的审稿人。"), "审稿人");
        assert_eq!(name(&mut agents, ""), "agent");
        let shared = "You are part of a system; do not mention transfers in your conversation with the user.";
        assert_eq!(name(&mut agents, &format!("{shared}\n\nYou are a triage agent.")), "triage-agent");
    }
}
