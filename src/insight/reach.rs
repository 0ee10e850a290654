//! What a run may do to this machine, and what it has done.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::run::{Field, State, TaskKind, Wait, Who};
use crate::swarm::{Kind, Limit, McpAddress, Program, Tool};
use crate::text::{self, Name};

fn with_keys(what: String, env: &[String]) -> String {
    if env.is_empty() { what } else { format!("{what}, with the keys {}", env.join(", ")) }
}

fn program(program: &Program) -> String {
    with_keys(program.command.source.clone(), &program.env)
}

/// The programs, file reach, models and limits in a recording, one to a line.
pub fn reach(state: &State) -> String {
    let spec = state.spec();
    let mut lines = Vec::new();
    for step in spec.steps.values() {
        if let Kind::Run(run) = &step.kind {
            lines.push(format!("step {} runs {}", step.key, program(run)));
        }
    }
    for (name, tool) in &spec.tools {
        lines.push(match tool {
            Tool::Program { program: run, .. } => format!("tool {name} runs {}", program(run)),
            Tool::Mcp { server, .. } => match &server.address {
                McpAddress::Command(words) => with_keys(format!("tool {name} starts {words:?}"), &server.env),
                McpAddress::Url(url) => format!("tool {name} connects to {url}"),
            },
        });
    }
    for (name, agent) in &spec.agents {
        let has_any = |tools: &[&str]| tools.iter().any(|tool| agent.has_tool(tool));
        let globs =
            |globs: &Option<Vec<String>>| globs.as_ref().map_or("every file".to_owned(), |globs| format!("{globs:?}"));
        lines.extend(
            has_any(&["read_file", "list_files", "search_files"])
                .then(|| format!("{name} reads {} in this folder", globs(&agent.scope.read))),
        );
        lines.extend(
            has_any(&["write_file", "edit_file"])
                .then(|| format!("{name} writes {} in this folder", globs(&agent.scope.write))),
        );
        let allowed: Vec<String> = agent.allow.iter().map(|words| words.join(" ")).collect();
        lines.extend(
            has_any(&["shell"])
                .then(|| with_keys(format!("{name} has a shell, and runs {allowed:?} without asking"), &agent.env)),
        );
    }
    let of_agents = spec.agents.values().flat_map(|agent| agent.model.iter().chain(&agent.fallback));
    let of_steps = spec.steps.values().filter_map(|step| step.turn()?.model.as_ref());
    let edited = state.control.edits.iter().filter(|((_, field), _)| *field == Field::Model).map(|(_, edit)| &*edit.0);
    let named = state.header.model.iter().chain(of_agents).chain(state.models.keys()).map(|model| &**model);
    let models: indexmap::IndexSet<&str> = named.chain(of_steps.chain(edited).map(|model| &*model.source)).collect();
    lines.push(if state.header.script.is_some() {
        "its replies are scripted".to_owned()
    } else {
        format!("it calls {}", text::listing(models))
    });
    let limits =
        Limit::ALL.iter().filter_map(|limit| Some(format!("{} {}", limit.name(), state.limit(&Who::Run, *limit)?)));
    lines.push(format!("its limits: {}", text::listing(limits)));
    lines.iter().map(|line| format!("  {}", line.replace('\n', "⏎"))).collect::<Vec<_>>().join("\n")
}

/// What a file held, if it existed.
type FileText = Option<Arc<str>>;

/// Each file that agents wrote after an event with what it held then, and a list of those and of the programs run since.
pub fn aftermath(state: &State, event: u32, files_are_here: bool) -> (Vec<(Name, FileText)>, String) {
    let mut files: IndexMap<Name, FileText> = IndexMap::new();
    for change in state.file_changes.iter().filter(|change| files_are_here && change.at.event > event) {
        files.entry(change.path.clone()).or_insert_with(|| change.before.map(|text| state.texts.get(text)));
    }
    let is_ours = |name: &str| crate::swarm::BUILT_IN_TOOLS.contains(&name) && name != "shell";
    let ran = state.tasks.iter().filter(|(id, task)| {
        let is_program = task.kind == TaskKind::Run
            || (task.kind == TaskKind::Tool
                && !is_ours(&task.name)
                && state.tool_call(*id).is_some_and(|call| call.scripted.is_none()));
        let was_refused = matches!(task.wait(), Some(Wait::Approval(_))) || task.ran_ms().is_none();
        is_program && !was_refused && task.ended.is_none_or(|at| at.event > event)
    });
    let lines = ran.map(|(_, task)| task.input_or_name());
    let programs = lines.map(|line| text::clip(line.split(" <<< ").next().unwrap_or(line), 100));
    let programs = text::listing(programs.collect::<indexmap::IndexSet<_>>());
    let lines = [
        (!files.is_empty()).then(|| {
            format!(
                "agents wrote these files after that point: {}",
                files.keys().map(|path| &**path).collect::<Vec<_>>().join(", ")
            )
        }),
        (!programs.is_empty())
            .then(|| format!("these programs ran after that point, which nothing undoes: {programs}")),
    ];
    (files.into_iter().collect(), lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}
