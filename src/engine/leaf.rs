//! Steps with no agent and no children: `value`, `fail`, `ask` and `run`.

use super::{Engine, Progress, Stall};
use crate::run::{Effect, End, Event, Job, JobResult, Launch, Reading, TaskId, TaskKind, VersionId, Wait};
use crate::swarm::{Kind, Program, Template, Value, value};

/// The text of each item of a list.
fn words(reading: &Reading, key: &str) -> Result<Vec<String>, String> {
    let items = value::items(&reading.value).filter(|items| !items.is_empty());
    let items = items.ok_or_else(|| {
        format!("`{key}` needs a list with something in it, not {}", value::preview(&reading.value, 80))
    })?;
    Ok(items.iter().map(|item| value::printed(item).into_owned()).collect())
}

/// A program's command line and input, with `render` for its templates.
pub(super) fn launch(
    program: &Program,
    render: impl Fn(&Template) -> Result<Reading, String>,
) -> Result<(Launch, Vec<VersionId>), String> {
    let command = render(&program.command).map_err(|why| format!("in `run`: {why}"))?;
    let stdin = program.stdin.as_ref().map(render).transpose().map_err(|why| format!("in `stdin`: {why}"))?;
    let (words, env) = (words(&command, "run")?, program.env.clone());
    let launch = Launch { words, stdin: stdin.as_ref().map(Reading::text), env, timeout_ms: program.timeout_ms };
    Ok((launch, command.read.into_iter().chain(stdin.into_iter().flat_map(|stdin| stdin.read)).collect()))
}

/// A command line as a person would type it. Input that is too long to show is told by its digest.
pub(super) fn command_line(launch: &Launch) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let line = quoter.join(launch.words.iter().map(String::as_str)).unwrap_or_default();
    let Some(stdin) = &launch.stdin else { return line };
    let shown = crate::text::clip(stdin, 60);
    let rest = (shown != *stdin)
        .then(|| format!(" # {} bytes, {:016x}", stdin.len(), xxhash_rust::xxh3::xxh3_64(stdin.as_bytes())));
    format!("{line} <<< {}{}", quoter.quote(&shown).unwrap_or_default(), rest.unwrap_or_default())
}

impl Engine {
    pub(super) fn leaf(&mut self, task: TaskId) -> Progress {
        let swarm = self.swarm();
        let step = self.step(&swarm, task)?;
        let render =
            |template| self.state.evaluate(task, template).map_err(|why| format!("in `{}`: {why}", step.kind.word()));
        match &step.kind {
            Kind::Value(expression) => {
                let result = render(expression)?;
                self.finish_with(task, &result.value, result.read)
            }
            Kind::Fail(message) => Err(Stall::Error(render(message)?.text())),
            Kind::Ask { question, choices } => {
                let choices = choices.as_ref().map(|choices| words(&render(choices)?, "choices")).transpose()?;
                self.ask(task, render(question)?.text(), choices.unwrap_or_default())
            }
            Kind::Run(program) => {
                let (launch, read) = launch(program, |template| self.state.evaluate(task, template))?;
                let line = command_line(&launch);
                if self.trial.is_some_and(|trial| !trial.runs_programs) {
                    return Err(Wait::Approval(line).into());
                }
                self.dispatch(task, Job::Program(launch), line, read)
            }
            _ => Err(Wait::error("its step has changed kind").into()),
        }
    }

    pub(super) fn ask(&mut self, task: TaskId, text: String, choices: Vec<String>) -> Progress {
        if self.answer_offline(task, &text)? {
            return Ok(());
        }
        Err(Wait::Question { text, choices }.into())
    }

    /// Starts a job, unless the recording of an offline run answers for it.
    pub(super) fn dispatch(&mut self, task: TaskId, job: Job, input: String, read: Vec<VersionId>) -> Progress {
        self.may_start(task)?;
        if !self.answer_offline(task, &input)? {
            self.emit(Event::Ran { task, input: input.into(), repeatable: matches!(job, Job::File { .. }), read });
            self.hand_over(task, job);
        }
        Ok(())
    }

    pub(super) fn hand_over(&mut self, task: TaskId, job: Job) {
        let ticket = self.state.now.event;
        self.tickets.insert(task, ticket);
        self.effects.push(Effect::Job { task, ticket, job });
        self.watch_deadlines(task);
    }

    pub(super) fn worked(&mut self, task: TaskId, result: JobResult) {
        if self.state.tasks[task].kind == TaskKind::Tool {
            return self.tool_worked(task, result);
        }
        let progress = match result {
            JobResult::Exited { code, stdout, stderr } => {
                let fields = [
                    ("ok", Value::from(code == 0)),
                    ("code", code.into()),
                    ("stdout", stdout.into()),
                    ("stderr", stderr.into()),
                ];
                let stored = self.store(&Value::from_pairs(fields));
                // The program has run, so its result is kept whatever the key held.
                return self.end(task, End::Done, Some(stored), Vec::new());
            }
            JobResult::Cut(why) => Err(self.unknown_outcome(task, &why).into()),
            JobResult::Failed(why) | JobResult::Text(why) | JobResult::Inspected { path: why, .. } => {
                Err(Stall::Error(why))
            }
        };
        self.emit(Event::Released { task });
        self.conclude(task, progress, None);
    }
}
