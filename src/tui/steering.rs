//! From the screen to a run: typed commands, the choices that dialogs offer, and forks.

use super::actions::BINDINGS;
use super::overlays::{Choice, Item, Overlay, Pager, Picker, Purpose};
use super::views::Subject;
use super::watched::Watched;
use super::{App, Theme};
use crate::run::{Breakpoint, COMMANDS, Command, ROOT, Standing, State, TaskKind, Verb, Wait, Who};
use crate::runtime::{self, Files, Fork, Refusal};
use crate::swarm::{BUILT_IN_TOOLS, Limit};
use crate::{engine, insight, text};

/// A command to run, or one to finish typing if it ends in a word that stands for something.
fn remedy(line: &str) -> Choice {
    match (line.strip_suffix("TEXT"), Command::parse(line)) {
        (None, Ok(command)) => Choice::Steer { commands: vec![command], goes_on: true },
        (start, _) => Choice::Fill(start.unwrap_or(line).to_owned()),
    }
}

/// The event at which a step, or an agent's turn, last started.
fn last_start(state: &State, name: &str) -> Option<u32> {
    let task = match state.who(name, true).ok()? {
        Who::Step(step) => state.steps.get(&step)?.latest_task,
        Who::Agent(agent) => state.agents.get(&agent)?.latest_task,
        Who::Run | Who::Task(_) => None,
    };
    task.map(|task| state.tasks[task].started.event)
}

/// The names that may come next in a command.
fn names_for(state: &State, verb: Verb, position: usize) -> Vec<String> {
    let agents = || state.agent_names().into_iter().map(|agent| state.label(agent).to_owned());
    let steps = || state.spec().steps.keys().map(ToString::to_string);
    let keys = || state.tasks[ROOT].keys().iter().map(|(key, _)| key.to_string());
    let tasks = || insight::causes(state).into_iter().take(200).map(|task| state.exact_path(task));
    let limits = || Limit::ALL.map(|limit| limit.name().to_owned()).into_iter();
    match (verb, position) {
        (Verb::Print, _) | (Verb::Set | Verb::History | Verb::Watch, 1) => keys().collect(),
        (Verb::Reroute, 1) => steps().chain(["end".to_owned()]).collect(),
        (Verb::Prompt | Verb::Assign, 1) => steps().chain(tasks()).collect(),
        (Verb::Send | Verb::Forget | Verb::Rename, 1) | (Verb::Assign, 2) => agents().collect(),
        (Verb::Pause | Verb::Continue | Verb::System | Verb::Model, 1) => {
            agents().chain(steps()).chain(tasks()).collect()
        }
        (Verb::Interrupt | Verb::Retry | Verb::Skip | Verb::Reply | Verb::Approve | Verb::Deny, 1) => tasks().collect(),
        (Verb::Break, 1) => steps().chain(agents()).chain(BUILT_IN_TOOLS.map(String::from)).collect(),
        (Verb::Limit, 1) => limits().chain(agents()).collect(),
        (Verb::Limit, 2) => limits().collect(),
        _ => Vec::new(),
    }
}

impl App {
    /// Brings the palette's suggestions up to date with what has been typed.
    pub(super) fn suggest(&mut self) {
        let (Some(Overlay::Picker(picker)), Some(run)) = (self.overlays.last_mut(), self.runs.get(self.current)) else {
            return;
        };
        let Some(typed) = picker.palette_change() else { return };
        let Some((start, word)) = typed.rsplit_once(' ') else {
            let earlier = self.history.iter().rev().map(|line| Item::new(line, "earlier", Choice::Line(line.clone())));
            let commands = COMMANDS
                .iter()
                .map(|(verb, usage, about)| Item::new(usage, about, Choice::Fill(format!("{} ", verb.word()))));
            let actions = BINDINGS
                .iter()
                .map(|binding| Item::new(binding.about, binding.first_key(), Choice::Action(binding.action)));
            return picker.suggest(earlier.chain(commands).chain(actions).collect(), &typed, "");
        };
        let words: Vec<&str> = start.split_whitespace().collect();
        let Some((verb, usage, about)) = COMMANDS.iter().find(|(verb, ..)| words.first() == Some(&verb.word())) else {
            return picker.suggest(Vec::new(), "", "");
        };
        if *verb == Verb::Delete {
            let item = |known: &Breakpoint| {
                Item::new(
                    &known.number.to_string(),
                    &known.to_string(),
                    Choice::Fill(format!("delete {} ", known.number)),
                )
            };
            return picker.suggest(run.breakpoints().iter().map(item).collect(), word, &format!("{usage}: {about}"));
        }
        let names = match (verb, words.len()) {
            (Verb::Model, 2) => self.setup.config.models().map(String::from).collect(),
            _ => names_for(run.state(), *verb, words.len()),
        };
        let names: indexmap::IndexSet<String> = names.into_iter().collect();
        picker.suggest(
            names.iter().map(|name| Item::new(name, "", Choice::Fill(format!("{start} {name} ")))).collect(),
            word,
            &format!("{usage}: {about}"),
        );
    }

    pub(super) fn choose(&mut self, choice: Choice) {
        if let Some(Overlay::Editor(editor)) = self.overlays.pop() {
            self.submitted = Some(*editor);
        }
        let done = self.carry_out(choice);
        match (done, self.unanswered == 0 && !matches!(self.overlays.last(), Some(Overlay::Picker(_)))) {
            (Err(why), _) if self.submitted.is_some() => {
                self.overlays.extend(self.submitted.take().map(|editor| Overlay::Editor(Box::new(editor.refused(why)))))
            }
            (Err(why), _) => self.tell(Err(why)),
            (Ok(()), true) => self.submitted = None,
            (Ok(()), false) => {}
        }
    }

    fn carry_out(&mut self, choice: Choice) -> Result<(), String> {
        match choice {
            Choice::Nothing => {}
            Choice::Line(line) => {
                self.history.retain(|earlier| *earlier != line);
                self.history.push(line.clone());
                self.typed(runtime::read_command(&line)?)?;
            }
            Choice::Steer { commands, goes_on } => self.steer(commands, goes_on)?,
            Choice::Now(commands) => {
                self.runs[self.current].go_to_present();
                self.steer(commands, false)?
            }
            Choice::Fill(_) if self.run().is_none() => return Err("commands steer a run; open one first".to_owned()),
            Choice::Fill(start) => self.pick(Picker::new("Command", Purpose::Palette).typed(&start)),
            Choice::Action(action) => self.perform(action),
            Choice::Theme(name) => self.theme = Theme::load(&name, self.theme.looks)?,
            Choice::Search(words) => self.search_for(&words)?,
            Choice::Filter(filter) => self.views.filter_bus(filter),
            Choice::Fork { fork, commands, goes_on } => self.fork(fork, commands, goes_on)?,
            Choice::Resume { commands, goes_on } => self.resume(commands, goes_on)?,
            Choice::Launch(launch) => self.launch(launch)?,
            Choice::Quit => self.quits = true,
        }
        Ok(())
    }

    /// Runs a command that a key stands for.
    pub(super) fn command(&mut self, line: &str) {
        Command::parse(line)
            .and_then(|command| self.typed(command))
            .err()
            .into_iter()
            .for_each(|why| self.tell(Err(why)));
    }

    fn typed(&mut self, command: Command) -> Result<(), String> {
        let run = self.runs.get_mut(self.current).ok_or("no run is open")?;
        match command.verb {
            Verb::Print | Verb::History => {
                let said = insight::query(run.state(), &command)?;
                self.read(Pager::of_text(&command.to_string(), &said));
            }
            Verb::Break | Verb::Watch | Verb::Delete if !run.is_live() => {
                let said = run.mark(&command, &self.setup)?;
                self.tell(Ok(format!("{said}; c and C run to it")));
            }
            Verb::Save => {
                let head = &run.timeline.head;
                runtime::plan_save(head, &self.setup)?;
                let changes = engine::saving(head)?.difference(&head.swarm.sources);
                let changes =
                    Some(changes).filter(|changes| !changes.is_empty()).ok_or("there are no edits to save")?;
                self.pick(Picker::confirm(
                    "Save to the swarm file?",
                    &changes,
                    "Save",
                    Choice::Steer { commands: vec![command], goes_on: false },
                ));
            }
            _ => self.steer(vec![command], false)?,
        }
        Ok(())
    }

    /// Sends commands to the run or, when it is not live, offers to go on from it. A new process starts paused unless `goes_on`.
    fn steer(&mut self, commands: Vec<Command>, goes_on: bool) -> Result<(), String> {
        let run = self.runs.get_mut(self.current).ok_or("no run is open")?;
        if commands.iter().all(|command| command.verb == Verb::Save) && !run.is_live() && run.is_own() {
            let save = runtime::plan_save(&run.timeline.head, &self.setup)?;
            save.write()?;
            self.tell(Ok(text::clip(save.said.lines().next().unwrap_or_default(), 300)));
            return Ok(());
        }
        let changes_the_work = |command: &Command| {
            matches!(command.verb, Verb::System | Verb::Prompt | Verb::Model | Verb::Assign | Verb::Set | Verb::Reroute)
        };
        if !run.is_live() || (run.is_in_the_past() && !run.state().is_tapped() && commands.iter().any(changes_the_work))
        {
            return self.offer_fork(commands, goes_on);
        }
        // Breakpoints are for looking about in the past too.
        if commands.iter().any(|command| !matches!(command.verb, Verb::Break | Verb::Watch | Verb::Delete)) {
            run.go_to_present();
        }
        self.unanswered += commands.len();
        commands.into_iter().for_each(|command| run.send(command, &self.sender));
        Ok(())
    }

    pub(super) fn offer_fork(&mut self, commands: Vec<Command>, goes_on: bool) -> Result<(), String> {
        let run = &mut self.runs[self.current];
        // An edit to a run that has finished goes back to the last start of what it changes.
        if let Some(start) =
            commands.first().filter(|_| run.state().is_finished()).and_then(|edit| last_start(run.state(), edit.name()))
        {
            run.go_to_event(start - 1);
        }
        let state = run.state();
        if state.is_tapped() {
            return Err(
                "a tapped program's recording only replays; run the program again under `tap --reuse`".to_owned()
            );
        } else if state.is_finished() {
            return Err("the run has finished; go back with ← or S to the moment to change, and fork there".to_owned());
        }
        let applying: String =
            commands.iter().map(|command| format!("\nThen: {}", text::clip(&command.to_string(), 200))).collect();
        let about = format!(
            "A new run goes on from event {}, at {}{}. Calls whose requests do not change come free from this one.{applying}",
            state.now.event,
            text::clock(state.now.ms),
            if goes_on { "" } else { ", and starts paused" }
        );
        let can_resume = !run.is_live() && !run.is_in_the_past() && run.timeline.recording.file().is_some();
        let resume = can_resume.then(|| {
            Item::new(
                "Resume",
                "go on in this same recording instead",
                Choice::Resume { commands: commands.clone(), goes_on },
            )
        });
        let now = (run.is_live() && !commands.is_empty())
            .then(|| Item::new("Apply it now", "to the present of this run instead", Choice::Now(commands.clone())));
        let meanwhile = if run.is_live() && run.is_own() {
            "this run is paused meanwhile"
        } else {
            "this recording stays as it is"
        };
        let fork =
            Choice::Fork { fork: Fork { at: state.now.event.to_string(), ..Fork::default() }, commands, goes_on };
        let items = [Item::new("Fork", meanwhile, fork)].into_iter().chain(resume).chain(now).chain([Item::new(
            "Cancel",
            "",
            Choice::Nothing,
        )]);
        self.pick(Picker::new("Fork from here?", Purpose::Menu).about(&about).items(items));
        Ok(())
    }

    fn go_live(&mut self, mut session: runtime::Session, commands: Vec<Command>, goes_on: bool) -> Result<(), String> {
        let pause = (!goes_on).then(|| Command::new(Verb::Pause, None, ""));
        pause.into_iter().chain(commands).try_for_each(|command| session.command(command).map(drop))?;
        session.check_keys()?;
        let run = Watched::live(session, &self.sender)?;
        // Two runs should not spend at once behind one screen.
        self.runs
            .iter()
            .filter(|run| run.is_live() && run.is_own())
            .for_each(|run| run.send(Command::new(Verb::Pause, None, ""), &self.sender));
        self.watch(run);
        Ok(())
    }

    fn fork(&mut self, fork: Fork, commands: Vec<Command>, goes_on: bool) -> Result<(), String> {
        let again = |fork: Fork| Choice::Fork { fork, commands: commands.clone(), goes_on };
        match runtime::fork(&self.runs[self.current].timeline.recording, fork.clone(), self.setup.clone()) {
            Ok((session, aftermath)) => {
                self.go_live(session, commands, goes_on)?;
                self.tell(Ok(format!(
                    "This is the fork{}; p switches to its parent.\n{aftermath}",
                    if goes_on { "" } else { ", paused" }
                )));
            }
            Err(Refusal::Untrusted(reach)) => {
                let about =
                    format!("This recording was made elsewhere, and going on from it does what it says:\n{reach}");
                let items = [
                    Item::new("Cancel", "", Choice::Nothing),
                    Item::new("Trust it", "", again(Fork { trust: true, ..fork })),
                ];
                self.pick(Picker::new("Trust this recording?", Purpose::Menu).about(&about).items(items));
            }
            Err(Refusal::FilesChanged(aftermath)) => {
                let items = [
                    Item::new("Keep the files", "as they are now", again(Fork { files: Files::Keep, ..fork.clone() })),
                    Item::new(
                        "Restore the files",
                        "as they were at that point",
                        again(Fork { files: Files::Restore, ..fork }),
                    ),
                    Item::new("Cancel", "", Choice::Nothing),
                ];
                self.pick(Picker::new("Files have changed", Purpose::Menu).about(&aftermath).items(items));
            }
            Err(Refusal::Other(why)) => return Err(why),
        }
        Ok(())
    }

    fn resume(&mut self, commands: Vec<Command>, goes_on: bool) -> Result<(), String> {
        let replayed = self.current;
        let session = runtime::resume(&self.runs[replayed].timeline.recording, false, self.setup.clone())
            .map_err(|refusal| refusal.to_string())?;
        self.go_live(session, commands, goes_on)?;
        self.closed.extend(self.runs.remove(replayed).close(runtime::Cause::Stopped));
        self.switch_to(self.runs.len() - 1);
        Ok(())
    }

    pub(super) fn attend(&mut self, state: &State, subject: Option<Subject>) -> Result<(), String> {
        let is_held = |task: &crate::run::TaskId| state.tasks[*task].wait().is_some_and(Wait::needs_a_person);
        let task = subject
            .and_then(|subject| subject.task(state))
            .filter(is_held)
            .or_else(|| insight::causes(state).into_iter().find(is_held));
        let task = task.ok_or("nothing is held")?;
        let (path, mut remedies) = (state.path(task), insight::remedies(state, task));
        let has_company = matches!(state.tasks[task].wait(), Some(Wait::Error { .. }))
            && state.count(Standing::Failed) > 1
            && state.count(Standing::Held) == 0;
        remedies.extend(["retry *", "skip *"].into_iter().filter(|_| has_company).map(String::from));
        let menu = |about: &str| Picker::new(&path, Purpose::Menu).about(about);
        self.pick(match state.tasks[task].wait() {
            Some(Wait::Question { text, choices }) if choices.is_empty() => {
                Picker::new(&path, Purpose::Answer(state.exact_path(task))).about(text)
            }
            Some(Wait::Question { text, choices }) => {
                let reply = |choice: &String| Choice::Steer {
                    commands: vec![Command::new(Verb::Reply, Some(&state.exact_path(task)), choice)],
                    goes_on: true,
                };
                menu(text).items(choices.iter().map(|choice| Item::new(choice, "", reply(choice))))
            }
            _ => menu(&format!("It waits for {}", insight::waiting_for(state, task)))
                .items(remedies.iter().map(|line| Item::new(line, "", remedy(line)))),
        });
        Ok(())
    }

    pub(super) fn why(&mut self, state: &State) {
        let live = self.runs[self.current].is_live();
        let fixes =
            insight::findings(state, live).into_iter().filter(|finding| !finding.fix.is_empty()).map(|finding| {
                let commands = finding.fix.iter().filter_map(|line| Command::parse(line).ok()).collect();
                Item::new(
                    &finding.fix.join("; "),
                    &format!("mends the {}", finding.kind.replace('_', " ")),
                    Choice::Steer { commands, goes_on: true },
                )
            });
        let held = insight::causes(state)
            .into_iter()
            .take(1)
            .filter(|task| state.tasks[*task].wait().is_some_and(Wait::needs_a_person));
        let mut items: Vec<Item> = fixes.collect();
        for line in held.flat_map(|task| insight::remedies(state, task)) {
            items.extend(items.iter().all(|item| item.label != line).then(|| Item::new(&line, "", remedy(&line))));
        }
        let verdict = if insight::findings(state, live).is_empty() { "\nNothing looks wrong." } else { "" };
        let why = insight::why(state, self.runs[self.current].was_live());
        let about: Vec<&str> = why
            .lines()
            .filter(|line| !["fix: ", "to go on: "].iter().any(|start| line.trim_start().starts_with(start)))
            .collect();
        self.pick(Picker::new("Why", Purpose::Menu).about(&format!("{}\n{verdict}", about.join("\n"))).items(items));
    }

    pub(super) fn offer_routes(&mut self, state: &State, subject: Option<Subject>) -> Result<(), String> {
        let spec = state.spec();
        let mut items = Vec::new();
        let mut selected = 0;
        for flow in state.open.iter().copied().filter(|task| state.tasks[*task].kind == TaskKind::Flow).take(50) {
            let prefix = if flow == ROOT { String::new() } else { format!("{}/", state.path(flow)) };
            let to = |id: &str, about: &str| {
                let target = format!("{prefix}{id}");
                Item::new(
                    &target,
                    about,
                    Choice::Steer { commands: vec![Command::new(Verb::Reroute, Some(&target), "")], goes_on: false },
                )
            };
            for step in spec.inside(state.tasks[flow].step.as_ref()).iter().map(|key| &spec.steps[key]) {
                selected = if subject == Some(Subject::Step(step.key.clone())) { items.len() } else { selected };
                items.push(to(&step.id, &insight::graph::describe(state, step)));
            }
            items.push(to("end", "end this flow"));
        }
        if items.is_empty() {
            return Err(if state.is_tapped() {
                "`reroute` needs a swarm file, and this run is a tapped program"
            } else {
                "no flow is running; go back with ← to one that is"
            }
            .to_owned());
        }
        self.pick(Picker::new("Reroute to", Purpose::Filter).items(items).select(selected));
        Ok(())
    }
}
