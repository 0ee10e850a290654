//! The launcher: live and recent runs, the swarms in this folder, and those that are bundled.

use std::cell::RefCell;

use indexmap::IndexMap;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::widgets::Widget;

use super::actions::Action;
use super::overlays::{Choice, Item, Picker, Purpose};
use super::paint::{self, Place, Row, pad, span};
use super::views::{Target, View};
use super::watched::Watched;
use super::{App, Theme, chrome};
use crate::files::{self, RECORDINGS, SWARMS};
use crate::recording::{self, Summary};
use crate::runtime::{self, NewRun};
use crate::swarm::Sources;
use crate::text;

/// A swarm that is being started, with the inputs that have been given so far.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    swarm: String,
    inputs: IndexMap<String, String>,
    scripted: bool,
}

impl Launch {
    pub fn with(&self, input: &str, text: &str) -> Self {
        let mut launch = self.clone();
        launch.inputs.insert(input.to_owned(), text.to_owned());
        launch
    }
}

enum Entry {
    Heading(&'static str),
    /// With whether it stands under its parent.
    Run(Box<Summary>, bool),
    /// What starts it, its name and what it does.
    Swarm(String, String, String),
    Recording(&'static str, String),
}

pub struct Launcher {
    entries: Vec<Entry>,
    place: Place,
    shows_every_run: bool,
}

/// Runs beyond these are a key away, so that the swarms stay in view.
const RECENT_RUNS: usize = 8;

fn swarm_entry(start: &str, sources: &Sources) -> Option<Entry> {
    let main = sources.parse().0.files.into_iter().next().filter(|file| !file.flow.steps.is_empty())?;
    let about = if start.contains('.') { format!("{start}  {}", main.description) } else { main.description };
    Some(Entry::Swarm(start.to_owned(), main.name.to_string(), about))
}

/// Live runs first, and each fork under its parent.
fn run_entries(most: usize) -> Vec<Entry> {
    let mut runs = recording::runs();
    runs.sort_by_key(|run| !run.live);
    runs.truncate(most);
    let parents: IndexMap<String, Option<String>> =
        runs.iter().map(|run| (run.id.clone(), run.parent.clone())).collect();
    let ancestor = |run: &Summary| {
        std::iter::successors(Some(&run.id), |id| parents[*id].as_ref().filter(|parent| parents.contains_key(*parent)))
            .take(100)
            .last()
            .cloned()
    };
    let mut families: IndexMap<Option<String>, Vec<Summary>> = IndexMap::new();
    runs.into_iter().for_each(|run| families.entry(ancestor(&run)).or_default().push(run));
    let family = |(first, mut runs): (Option<String>, Vec<Summary>)| {
        runs.sort_by_key(|run| run.started_unix_ms);
        runs.into_iter()
            .map(move |run| (Some(&run.id) != first.as_ref(), run))
            .map(|(is_fork, run)| Entry::Run(Box::new(run), is_fork))
    };
    families.into_iter().flat_map(family).collect()
}

impl Launcher {
    pub fn new() -> Self {
        Self::listing(false)
    }

    fn listing(shows_every_run: bool) -> Self {
        let here = std::fs::read_dir(".")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let mut here: Vec<String> = here
            .filter(|name| (name.ends_with(".yaml") || name.ends_with(".yml")) && !name.ends_with(".script.yaml"))
            .take(200)
            .collect();
        here.sort();
        let mut bundled = files::bundled_names(&SWARMS, "yaml");
        bundled.sort_by_key(|name| *name != "demo");
        let recorded = |name: &'static str| {
            let about = recording::locate(name).ok()?.begin().ok()?.0.spec().files.first()?.description.clone();
            Some(Entry::Recording(name, about))
        };
        let sections = [
            ("Runs", run_entries(if shows_every_run { usize::MAX } else { RECENT_RUNS })),
            (
                "Swarms in this folder",
                here.iter().filter_map(|file| swarm_entry(file, &Sources::read(file.as_ref()).ok()?)).collect(),
            ),
            (
                "Bundled swarms",
                bundled.into_iter().filter_map(|name| swarm_entry(name, &Sources::bundled(name)?)).collect(),
            ),
            (
                "Bundled recordings",
                files::bundled_names(&RECORDINGS, "jsonl").into_iter().filter_map(recorded).collect(),
            ),
        ];
        let filled = sections.into_iter().filter(|(_, entries): &(_, Vec<Entry>)| !entries.is_empty());
        let entries: Vec<Entry> = filled
            .flat_map(|(title, entries)| [Entry::Heading(""), Entry::Heading(title)].into_iter().chain(entries))
            .skip(1)
            .collect();
        let mut launcher = Self { entries, place: Place::default(), shows_every_run };
        launcher.place.window(launcher.entries.len(), 1000);
        launcher.step(1);
        launcher
    }

    fn step(&mut self, by: isize) {
        self.place.step(by);
        while let Some(Entry::Heading(_)) = self.entries.get(self.place.index) {
            let has_any_above = self.place.index > 0;
            self.place.step(if by < 0 && has_any_above { -1 } else { 1 });
            if !has_any_above {
                break;
            }
        }
    }

    pub fn point(&mut self, wheel: isize, target: Option<Target>) {
        if let (0, Some(Target::Row(_, Some(index)))) = (wheel, target) {
            self.place.go(index);
        }
        self.step(wheel);
    }

    fn row(entry: &Entry, theme: &Theme, width: usize) -> Row {
        let described = |name: &str, about: &str| {
            let about = paint::fit(about, width.saturating_sub(23));
            Row::from(vec![span(format!("  {} ", pad(name, 20)), theme.title), span(about, theme.muted)])
        };
        match entry {
            Entry::Heading(title) => span(*title, theme.heading).into(),
            Entry::Swarm(_, name, about) => described(name, about),
            Entry::Recording(name, about) => described(name, about),
            Entry::Run(run, is_fork) => {
                let name = pad(&format!("{}{}", if *is_fork { "╰ " } else { "" }, run.name), 20);
                let style = if run.live {
                    theme.busy
                } else if run.status == crate::run::Status::Finished {
                    theme.good
                } else {
                    theme.warn
                };
                let status = format!("{}{}", if run.live { "● " } else { "" }, run.status.word());
                let figures = format!(
                    "{}  {:>9}  {:>10}  {}",
                    run.started(),
                    run.cost_text(),
                    text::counted(run.calls as usize, "call"),
                    if width >= 92 { &run.id } else { "" }
                );
                vec![span(format!("  {name} "), theme.title), span(pad(&status, 11), style), span(figures, theme.muted)]
                    .into()
            }
        }
    }

    /// Gives the room that overlays may take.
    pub fn draw(&mut self, buffer: &mut Buffer, theme: &Theme, targets: &RefCell<Vec<(Rect, Target)>>) -> Rect {
        let [top, body, bottom] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]).areas(buffer.area);
        buffer.set_style(top, theme.bar);
        let title = vec![span("swarm-tui", theme.key), span("  watch, steer and replay swarms of agents", theme.muted)];
        paint::ends(
            buffer,
            top.inner(Margin::new(1, 0)),
            title.into(),
            span(env!("CARGO_PKG_VERSION"), theme.muted).into(),
        );
        let inside = paint::frame(buffer, body, theme, "Start or open", "", true);
        for (line, index) in self.place.window(self.entries.len(), inside.height.into()).enumerate() {
            let area = paint::row_at(inside, line);
            Self::row(&self.entries[index], theme, area.width.into()).render(area, buffer);
            targets.borrow_mut().push((area, Target::Row(View::Overview, Some(index))));
            if index == self.place.index {
                buffer.set_style(area, theme.selected);
                span("▸", theme.key).render(area, buffer);
            }
        }
        let hints = [
            ("enter", "start or open"),
            ("↑↓", "move"),
            ("tab", if self.shows_every_run { "recent runs" } else { "all runs" }),
            ("T", "theme"),
            ("?", "help"),
            ("q", "quit"),
        ];
        Row::from_iter(hints.iter().flat_map(|(key, word)| chrome::hint(key, word, theme)))
            .render(bottom.inner(Margin::new(1, 0)), buffer);
        body
    }
}

impl App {
    pub(super) fn in_launcher(&mut self, action: Action) -> Result<(), String> {
        let Some(launcher) = &mut self.launcher else { return Ok(()) };
        let run = match (action, launcher.entries.get(launcher.place.index)) {
            (Action::Enter, Some(Entry::Swarm(swarm, ..))) => {
                let launch = Launch { swarm: swarm.clone(), scripted: swarm == "demo", ..Launch::default() };
                return self.launch(launch);
            }
            (Action::Enter, Some(Entry::Recording(name, _))) => Watched::replay(recording::locate(name)?, true)?,
            (Action::Enter, Some(Entry::Run(run, _))) => match recording::Recording::open(&run.path)? {
                live if live.is_live() => Watched::attached(live, &self.sender)?,
                over => Watched::replay(over, false)?,
            },
            (Action::FocusNext, _) => {
                *launcher = Launcher::listing(!launcher.shows_every_run);
                return Ok(());
            }
            _ => {
                launcher.step(action.rows().unwrap_or(0));
                return Ok(());
            }
        };
        self.watch(run);
        Ok(())
    }

    /// Asks for what is still missing, or starts the swarm.
    pub(super) fn launch(&mut self, launch: Launch) -> Result<(), String> {
        let (sources, path) = runtime::find_swarm(&launch.swarm)?;
        let swarm = runtime::checked(&sources, path.as_deref(), &self.setup.config, launch.scripted)?;
        let mut inputs = swarm.files.iter().take(1).flat_map(|file| &file.inputs);
        if let Some((name, input)) =
            inputs.find(|(name, input)| input.default.is_none() && !launch.inputs.contains_key(&***name))
        {
            let about = format!("{}\nType it, or @FILE to read it from a file.", input.description);
            self.pick(
                Picker::new(&format!("{}: {name}", launch.swarm), Purpose::Input(launch.clone(), name.to_string()))
                    .about(about.trim_start()),
            );
            return Ok(());
        }
        let read = |(name, text): (&String, &String)| {
            Ok((
                name.clone(),
                text.strip_prefix('@').map_or(Ok(text.clone()), |file| files::read_text(file.as_ref()))?.into(),
            ))
        };
        let (inputs, script) = (
            launch.inputs.iter().map(read).collect::<Result<_, String>>()?,
            runtime::script_beside(&sources, path.as_deref()),
        );
        let run = NewRun {
            script: launch.scripted.then(|| script.clone()).transpose()?,
            sources,
            path,
            inputs,
            ..NewRun::default()
        };
        let session = runtime::start(run, self.setup.clone())?;
        match (session.check_keys(), script) {
            (Ok(()), _) => self.watch(Watched::live(session, &self.sender)?),
            (Err(why), Err(_)) => return Err(why),
            (Err(why), Ok(_)) => {
                let scripted = Item::new(
                    "Run it with scripted replies",
                    "no key, no cost",
                    Choice::Launch(Launch { scripted: true, ..launch }),
                );
                self.pick(
                    Picker::new("No key", Purpose::Menu)
                        .about(&why)
                        .items([scripted, Item::new("Cancel", "", Choice::Nothing)]),
                );
            }
        }
        Ok(())
    }
}
