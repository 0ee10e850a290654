//! What each action does.

use super::actions::{Action, BINDINGS};
use super::overlays::{Choice, Editor, Item, Overlay, Pager, Picker, Purpose};
use super::terminal::Errand;
use super::views::{Subject, View};
use super::watched::Watched;
use super::{App, Notice, Theme};
use crate::insight::{self, transcript};
use crate::run::{COMMANDS, State, TaskId, TaskKind, Trigger, Wait};
use crate::swarm::value;
use crate::{recording, text};

/// Many terminals drop a longer OSC 52 sequence without a word.
const LONGEST_COPY: usize = 56_000;
const MOST_HITS: usize = 5000;

impl App {
    pub(super) fn pick(&mut self, picker: Picker) {
        self.overlays.push(Overlay::Picker(Box::new(picker)));
    }

    pub(super) fn read(&mut self, pager: Pager) {
        self.overlays.retain(|overlay| !matches!(overlay, Overlay::Pager(_)));
        self.overlays.push(Overlay::Pager(Box::new(pager)));
    }

    /// What the keys act on: what is being read, or else what is selected.
    pub(super) fn subject(&self, state: &State) -> Option<Subject> {
        let subject = match self.overlays.last() {
            Some(Overlay::Pager(pager)) => pager.subject(state),
            _ => self.views.subject(),
        };
        subject.filter(|subject| subject.exists_in(state))
    }

    pub(super) fn perform(&mut self, action: Action) {
        let done = match self.run() {
            _ if action.needs_no_run() => self.perform_anywhere(action),
            Some(run) => self.perform_on(action, &run.state_now()),
            None => self.in_launcher(action),
        };
        done.err().into_iter().for_each(|why| self.tell(Err(why)));
    }

    fn perform_anywhere(&mut self, action: Action) -> Result<(), String> {
        match action {
            Action::Help => {
                let keys = BINDINGS
                    .iter()
                    .map(|binding| Item::new(binding.keys, binding.about, Choice::Action(binding.action)));
                let commands = COMMANDS.iter().map(|(verb, usage, about)| {
                    Item::new(&format!(":{usage}"), about, Choice::Fill(format!("{} ", verb.word())))
                });
                self.pick(Picker::new("Help", Purpose::Filter).items(keys.chain(commands)));
            }
            Action::Theme => {
                let item = |name: String| {
                    Item::new(&name, if name == self.theme.name { "in use" } else { "" }, Choice::Theme(name.clone()))
                };
                self.pick(Picker::new("Theme", Purpose::Filter).items(Theme::names().into_iter().map(item)));
            }
            Action::Mouse => {
                self.mouse = !self.mouse;
                self.errands.push(Errand::Mouse(self.mouse));
                self.tell(Ok(if self.mouse {
                    "the mouse is on"
                } else {
                    "the mouse is off, so the terminal can select text"
                }
                .to_owned()));
            }
            Action::Repaint => self.errands.push(Errand::Repaint),
            Action::Suspend => self.errands.push(Errand::Suspend),
            _ => self.quit()?,
        }
        Ok(())
    }

    fn quit(&mut self) -> Result<(), String> {
        self.runs.iter_mut().filter(|run| run.is_own()).try_for_each(Watched::catch_up).unwrap_or_default();
        let own = || self.runs.iter().filter(|run| run.is_own() && run.is_live()).map(|run| &run.timeline.head);
        let in_flight: usize = own()
            .map(|head| {
                head.open.iter().filter(|task| head.tasks[**task].wait().is_some_and(Wait::is_in_flight)).count()
            })
            .sum();
        let loss = match in_flight {
            _ if own().any(State::is_tapped) => "The program is still running, and quitting ends it.".to_owned(),
            0 => {
                self.quits = true;
                return Ok(());
            }
            count => format!("{} in flight will be cut. The run can be resumed.", text::counted(count, "call")),
        };
        self.pick(Picker::confirm("Quit?", &loss, "Quit", Choice::Quit));
        Ok(())
    }

    fn perform_on(&mut self, action: Action, state: &State) -> Result<(), String> {
        let (subject, run) = (self.subject(state), &self.runs[self.current]);
        let now = self.situation(run);
        match action {
            Action::Toggle if now.steering && now.stuck => self.attend(state, subject)?,
            Action::Toggle if now.steering => {
                self.command(if now.paused || now.interrupted { "continue" } else { "pause" })
            }
            Action::Step if now.steering => self.command("step"),
            Action::Continue if now.steering => self.command("continue"),
            Action::Next => self.command("next"),
            Action::More | Action::Less | Action::Left | Action::Right if !now.reading && self.views.adjust(action) => {
            }
            Action::Toggle
            | Action::Step
            | Action::StepBack
            | Action::Continue
            | Action::ContinueBack
            | Action::Earlier
            | Action::Later => self.travel(action),
            Action::LeapEarlier
            | Action::LeapLater
            | Action::Beginning
            | Action::Present
            | Action::More
            | Action::Less => self.travel(action),
            Action::Attend => self.attend(state, subject)?,
            Action::Edit => {
                let editor = Editor::of(
                    state,
                    subject.as_ref().ok_or("select an agent, a step or a key to edit")?,
                    &self.setup,
                )?;
                self.overlays.push(Overlay::Editor(Box::new(editor)));
            }
            Action::Reroute => self.offer_routes(state, subject)?,
            Action::Break => self.toggle_breakpoint(state, subject)?,
            Action::Interrupt => {
                let task = subject.and_then(|subject| subject.task(state)).filter(|task| state.open.contains(task));
                self.command(&format!("interrupt {}", task.map(|task| state.exact_path(task)).unwrap_or_default()));
            }
            Action::Fork => self.offer_fork(Vec::new(), false)?,
            Action::Why => self.why(state),
            Action::FocusNext | Action::FocusPrevious => self.views.cycle(action == Action::FocusNext),
            Action::Show(view) => {
                self.overlays.clear();
                self.views.view = view;
            }
            Action::Enter | Action::Open if !now.reading => {
                self.open(state, subject.ok_or("nothing is selected")?, action == Action::Enter)?
            }
            Action::Back => self.back(),
            Action::Request => self.show_request(state, subject)?,
            Action::Filter => self.pick(super::views::bus_filters(state)),
            Action::Mail => {
                let to = |agent: &&text::Name| Item::new(agent, "", Choice::Fill(format!("send {agent} ")));
                self.pick(Picker::new("Send mail to", Purpose::Filter).items(state.agent_names().iter().map(to)));
            }
            Action::Drop => match subject {
                Some(Subject::Message(id)) => self.command(&format!("drop {}", id.number() + 1)),
                _ => return Err("select a waiting message on the bus".to_owned()),
            },
            Action::Search => self.pick(Picker::new("Search the run", Purpose::Search)),
            Action::NextMatch | Action::PreviousMatch => {
                self.show_match(if action == Action::NextMatch { 1 } else { -1 })
            }
            Action::Copy => self.copy(state, subject)?,
            Action::Relative => self.relative().map(|index| self.switch_to(index))?,
            Action::Compare => self.compare()?,
            Action::Palette => self.pick(Picker::new("Command", Purpose::Palette)),
            _ => action.rows().into_iter().for_each(|rows| self.views.step(rows)),
        }
        Ok(())
    }

    fn back(&mut self) {
        let run = &mut self.runs[self.current];
        if self.views.view != View::Overview {
            self.views.view = View::Overview;
        } else if run.is_in_the_past() && !run.is_replay() {
            run.go_to_present();
        } else if self.launcher.is_some() && self.runs.iter().all(|run| !(run.is_own() && run.is_live())) {
            self.closed.extend(self.runs.drain(..).filter_map(|run| run.close(crate::runtime::Cause::Stopped)));
            self.launcher = Some(super::launcher::Launcher::new());
        }
        self.search = Default::default();
    }

    fn travel(&mut self, action: Action) {
        let run = &mut self.runs[self.current];
        let (here, leap) = (run.state().now.ms, run.timeline.head.now.ms / 20 + 1);
        match action {
            Action::Toggle => run.toggle_play(),
            Action::Step | Action::Later => run.step(true),
            Action::StepBack | Action::Earlier => run.step(false),
            Action::LeapEarlier => run.go_to_time(here.saturating_sub(leap)),
            Action::LeapLater => run.go_to_time(here + leap),
            Action::Beginning => run.go_to_event(0),
            Action::Present => run.go_to_present(),
            Action::More | Action::Less => {
                run.speed = (run.speed * if action == Action::More { 2.0 } else { 0.5 }).clamp(1.0 / 64.0, 256.0)
            }
            _ => {
                let stop = run.run_to_breakpoint(action == Action::Continue);
                self.tell(Ok(
                    stop.unwrap_or_else(|| "no breakpoint or watched write lies that way; b sets one".to_owned())
                ));
            }
        }
    }

    /// `travels` asks for the moment that made a value, a message or a lane, rather than its text.
    fn open(&mut self, state: &State, subject: Subject, travels: bool) -> Result<(), String> {
        let moment = match &subject {
            Subject::Version(version) => Some(state.versions[*version].at),
            Subject::Message(message) => Some(state.messages[*message].at),
            Subject::Moment(at) => Some(*at),
            Subject::Task(task) if self.views.view == View::Timeline => Some(state.tasks[*task].started),
            _ => None,
        };
        match (moment.filter(|_| travels), &subject) {
            (Some(moment), _) => {
                self.runs[self.current].go_to_event(moment.event);
                self.tell(Ok(format!("at event {}, which made it; End returns, and o reads it in full", moment.event)));
            }
            (_, Subject::Version(version)) => {
                self.read(Pager::of_text(&state.versions[*version].key, &insight::history(state, *version, None)))
            }
            (_, Subject::Message(id)) => {
                let message = &state.messages[*id];
                let title = format!(
                    "{} → {} · {} · {}",
                    state.label(&message.from),
                    state.label(&message.to),
                    message.kind.word(),
                    state.delivery(*id).word()
                );
                self.read(Pager::of_markdown(&title, &value::pretty(&message.text)));
            }
            (_, Subject::Agent(agent)) => self.read(Pager::of_agent(agent.clone())),
            _ => {
                let task = subject.task(state).ok_or("it has not run yet")?;
                let turn = &state.tasks[task];
                // A pane stands for its agent, unless that agent is at work in several at once.
                let is_alone = |agent: &&text::Name| {
                    self.views.view == View::Overview
                        && state.agents.get(*agent).is_some_and(|record| record.latest_task == Some(task))
                        && turn.role == crate::run::Role::Step
                };
                self.read(
                    turn.agent
                        .as_ref()
                        .filter(is_alone)
                        .map_or_else(|| Pager::of_task(task), |agent| Pager::of_agent(agent.clone())),
                );
            }
        }
        Ok(())
    }

    fn show_request(&mut self, state: &State, subject: Option<Subject>) -> Result<(), String> {
        let task = subject
            .and_then(|subject| subject.task(state))
            .filter(|task| state.tasks[*task].kind == TaskKind::Agent)
            .ok_or("select an agent first")?;
        let row = &state.tasks[task];
        let (when, body) = match row.last_call.filter(|_| !row.wait().is_some_and(Wait::needs_a_person)) {
            Some(call) => ("as sent", state.texts.get(state.calls[call].body)),
            None => ("about to be sent", self.setup.preview(state, task)?.body),
        };
        self.overlays.push(Overlay::Pager(Box::new(Pager::of_request(
            &format!("The request of {}, {when}", state.path(task)),
            &body,
        ))));
        Ok(())
    }

    fn toggle_breakpoint(&mut self, state: &State, subject: Option<Subject>) -> Result<(), String> {
        let of_task = |task: TaskId| match &state.tasks[task] {
            row if row.kind == TaskKind::Tool => Some(Trigger::Tool(row.name.clone())),
            row => row
                .step
                .clone()
                .filter(|_| row.role != crate::run::Role::Member)
                .map(Trigger::Step)
                .or(row.agent.clone().map(Trigger::Agent)),
        };
        let on = match subject {
            Some(Subject::Step(step)) => Some(Trigger::Step(step)),
            Some(Subject::Agent(agent)) => Some(Trigger::Agent(agent)),
            Some(Subject::Version(version)) => Some(Trigger::Key(state.versions[version].key.clone())),
            other => other.and_then(|subject| subject.task(state)).and_then(of_task),
        };
        let wanted = crate::run::Breakpoint {
            number: 0,
            on: on.ok_or("select a step, an agent, a tool or a key")?,
            condition: None,
        };
        let known = self.runs[self.current]
            .breakpoints()
            .iter()
            .find(|known| known.to_string().split(" if ").next() == Some(&wanted.to_string()));
        self.command(&known.map_or_else(|| wanted.to_string(), |known| format!("delete {}", known.number)));
        Ok(())
    }

    pub(super) fn search_for(&mut self, words: &str) -> Result<(), String> {
        let has_capitals = words.contains(char::is_uppercase);
        let pattern = regex::RegexBuilder::new(&regex::escape(words)).case_insensitive(!has_capitals).build();
        let pattern = pattern.map_err(|_| "that is too long to search for")?;
        self.runs[self.current].read_all()?;
        let state = self.runs[self.current].timeline.head.clone();
        self.search.pattern = Some(pattern.clone());
        let sender = self.sender.clone();
        std::thread::spawn(move || drop(sender.send(Notice::Found(transcript::search(&state, &pattern, MOST_HITS)))));
        Ok(())
    }

    pub(super) fn show_match(&mut self, by: isize) {
        let (count, search) = (self.search.hits.len(), &mut self.search);
        search.index = (search.index + count).saturating_add_signed(by) % count.max(1);
        let (Some(&hit), Some(run)) = (search.hits.get(search.index), self.runs.get_mut(self.current)) else {
            return self.tell(Err(
                if self.search.pattern.is_some() { "nothing matches" } else { "press / to search" }.to_owned()
            ));
        };
        // The match may lie after the moment on the screen.
        if run.state().tasks.get(hit.task).is_none_or(|task| task.ended.is_none()) {
            run.go_to_present();
        }
        let said = format!("match {} of {count}{}", search.index + 1, if count == MOST_HITS { " or more" } else { "" });
        self.read(Pager::of_task(hit.task).at(hit));
        self.tell(Ok(said));
    }

    fn copy(&mut self, state: &State, subject: Option<Subject>) -> Result<(), String> {
        let last_words = |task: TaskId| {
            let row = &state.tasks[task];
            let so_far = || state.last_call(task).map(|call| call.read(|text, _| text.to_owned()));
            row.value.as_ref().map(|value| value::pretty(value).into_owned()).or_else(so_far)
        };
        let text = match (self.overlays.last().and_then(Overlay::text), subject) {
            (Some(text), _) => Some(text),
            (_, Some(Subject::Version(version))) => Some(value::pretty(&state.versions[version].value).into_owned()),
            (_, Some(Subject::Message(message))) => Some(value::pretty(&state.messages[message].text).into_owned()),
            (_, subject) => subject.and_then(|subject| subject.task(state)).and_then(last_words),
        };
        let text = text::inert(&text.ok_or("there is nothing here to copy")?).into_owned();
        if text.len() > LONGEST_COPY {
            let saved = tempfile::Builder::new()
                .prefix("swarm-tui-")
                .suffix(".txt")
                .tempfile()
                .and_then(|file| std::fs::write(&file, &text).and_then(|()| Ok(file.keep()?.1)));
            self.tell(Ok(format!(
                "too long for a terminal's clipboard, so it is in {}",
                saved.map_err(|error| error.to_string())?.display()
            )));
        } else {
            self.tell(Ok(format!("copied {}", text::counted(text.chars().count(), "character"))));
            self.errands.push(Errand::Copy(text));
        }
        Ok(())
    }

    /// The place among the runs of this one's parent, which is opened if need be, or else of its latest fork.
    fn relative(&mut self) -> Result<usize, String> {
        let head = &self.runs[self.current].timeline.head;
        let (id, parent) = (head.header.id.clone(), head.header.parent.clone());
        let place = |is_it: &dyn Fn(&crate::run::Header) -> bool| {
            self.runs.iter().rposition(|run| is_it(&run.timeline.head.header))
        };
        if let Some(open) = place(&|other| other.parent.as_ref() == Some(&id))
            .or_else(|| place(&|other| Some(&other.id) == parent.as_ref()))
        {
            return Ok(open);
        }
        let by_path = head.paths.source.as_ref().map(|source| source.to_string_lossy().into_owned());
        let found = recording::locate(parent.as_deref().ok_or("this run is no fork, and has none open")?)
            .or_else(|why| recording::locate(&by_path.ok_or(why)?))?;
        self.runs.push(Watched::replay(found, false)?);
        Ok(self.runs.len() - 1)
    }

    fn compare(&mut self) -> Result<(), String> {
        let other = self.relative()?;
        self.runs[other].read_all()?;
        let (this, other) = (&self.runs[self.current].timeline.head, &self.runs[other].timeline.head);
        let (parent, fork) =
            if other.header.parent.as_ref() == Some(&this.header.id) { (this, other) } else { (other, this) };
        let compared = insight::diff(parent, fork, Some(usize::from(self.width).saturating_sub(6)));
        self.read(Pager::of_text("The parent, and its fork", &compared));
        Ok(())
    }
}
