//! `break`, `watch` and `delete`: what their names stand for.

use super::Engine;
use super::commands::Verdict;
use super::edits::{readable, sight};
use crate::run::{Change, Command, ROOT, Trigger, Verb, Who, is_path, tidy_path};
use crate::swarm::{BUILT_IN_TOOLS, Template};
use crate::text;

impl Engine {
    pub(super) fn breakpoint(&mut self, command: &Command) -> Verdict {
        let (state, name) = (&self.state, command.name());
        if command.verb == Verb::Delete {
            let known = || state.control.breakpoints.iter();
            let found = known().find(|breakpoint| breakpoint.number.to_string() == name);
            let number = found
                .ok_or_else(|| text::unknown("breakpoint", name, known().map(|one| format!("{} ({one})", one.number))))?
                .number;
            self.record(command, Change::Delete(number));
            return Ok(format!("deleted breakpoint {number}"));
        }
        let on = if command.verb == Verb::Watch { self.watched(name)? } else { self.trigger(name)? };
        let condition = command.rest.strip_prefix("if").map(|condition| condition.trim().to_owned());
        if let Some(condition) = &condition {
            let sight = match &on {
                Trigger::Step(step) => sight(state, &Who::Step(step.clone())),
                Trigger::Key(key) => sight(state, &Who::Run).and([key.clone()]),
                _ => sight(state, &Who::Run).and(["input".into()]),
            };
            readable(Template::expression(condition), &sight)?;
        }
        self.record(command, Change::Break { on, condition });
        Ok(self
            .state
            .control
            .breakpoints
            .last()
            .map(|added| format!("breakpoint {}: {added}", added.number))
            .unwrap_or_default())
    }

    fn watched(&self, key: &str) -> Result<Trigger, String> {
        let spec = self.state.spec();
        let keys = || {
            spec.steps.values().map(|step| &step.writes).chain(self.state.tasks[ROOT].keys().iter().map(|(key, _)| key))
        };
        let may_be_written =
            keys().any(|known| &**known == key) || spec.agents.values().any(|agent| agent.has_tool("board_write"));
        if may_be_written { Ok(Trigger::Key(key.into())) } else { Err(text::unknown("key", key, keys())) }
    }

    fn trigger(&self, name: &str) -> Result<Trigger, String> {
        let (state, spec) = (&self.state, self.state.spec());
        let declared =
            spec.tools.keys().map(|name| &**name).chain(state.servers.values().flatten().map(|tool| &*tool.name));
        let tools: Vec<&str> = BUILT_IN_TOOLS.into_iter().chain(declared).collect();
        let agents = state.agent_names().into_iter().map(|agent| state.label(agent));
        let names: Vec<&str> =
            spec.steps.values().map(|step| &*step.id).chain(agents).chain(tools.iter().copied()).collect();
        if is_path(name) {
            let mut parts = name.split('/').filter_map(|part| part.split(['#', '[']).next());
            let stranger = parts.find(|part| !names.contains(part));
            return stranger
                .map_or(Ok(Trigger::Path(tidy_path(name))), |part| Err(text::unknown("step", part, &names)));
        }
        let unlisted_servers = spec
            .tools
            .iter()
            .any(|(key, tool)| matches!(tool, crate::swarm::Tool::Mcp { .. }) && !state.servers.contains_key(key));
        match state.who(name, true) {
            Ok(Who::Agent(agent)) => Ok(Trigger::Agent(agent)),
            Ok(Who::Step(step)) => Ok(Trigger::Step(step)),
            Err(why) if names.contains(&name) && !tools.contains(&name) => Err(why),
            // A tapped program's agents and tools, and an MCP server's tools, are not known until they turn up.
            _ if state.is_tapped() => Ok(Trigger::Name(name.into())),
            _ if tools.contains(&name) || unlisted_servers => Ok(Trigger::Tool(name.into())),
            _ => Err(text::unknown("step, agent or tool", name, &names)),
        }
    }
}
