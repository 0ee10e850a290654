//! Every key, once. The footer, the help, the palette and the manual's table are all made from this list.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::views::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Toggle,
    Step,
    StepBack,
    Next,
    Continue,
    ContinueBack,
    Attend,
    Edit,
    Reroute,
    Break,
    Interrupt,
    Fork,
    Why,
    Earlier,
    Later,
    LeapEarlier,
    LeapLater,
    Beginning,
    Present,
    Less,
    More,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Top,
    Bottom,
    FocusNext,
    FocusPrevious,
    Show(View),
    Enter,
    Open,
    Back,
    Thinking,
    Request,
    Filter,
    Mail,
    Drop,
    Search,
    NextMatch,
    PreviousMatch,
    Copy,
    Relative,
    Compare,
    Theme,
    Mouse,
    Palette,
    Help,
    Repaint,
    Suspend,
    Quit,
}

/// What decides which keys are worth a place in the footer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Situation {
    /// Commands reach a run, and the present is on the screen.
    pub steering: bool,
    pub tapped: bool,
    pub paused: bool,
    /// Nothing is at work, and a task waits after an interrupt.
    pub interrupted: bool,
    /// Nothing is at work or paused, and a task has failed.
    pub stuck: bool,
    pub playing: bool,
    pub in_the_past: bool,
    pub needs_a_person: bool,
    pub has_relative: bool,
    pub has_matches: bool,
    pub reading: bool,
    pub view: View,
}

type Hint = fn(&Situation) -> Option<&'static str>;

pub struct Binding {
    pub action: Action,
    /// Separated by spaces.
    pub keys: &'static str,
    pub about: &'static str,
    /// Its word in the footer, when it applies.
    pub hint: Hint,
}

const fn bind(action: Action, keys: &'static str, about: &'static str, hint: Hint) -> Binding {
    Binding { action, keys, about, hint }
}

const fn quiet(action: Action, keys: &'static str, about: &'static str) -> Binding {
    bind(action, keys, about, |_| None)
}

fn toggle(now: &Situation) -> Option<&'static str> {
    Some(match (now.steering, now.paused || now.interrupted, now.playing) {
        // It does what the key for attending does, which the footer shows.
        (true, ..) if now.stuck => return None,
        (true, true, _) => "continue",
        (true, false, _) => "pause",
        (false, _, true) => "stop",
        (false, _, false) => "play",
    })
}

pub const BINDINGS: &[Binding] = &[
    bind(Action::Back, "esc", "Go back one level; never quits", |now| now.reading.then_some("back")),
    bind(Action::Attend, "a", "Answer, approve or mend the held task", |now| {
        (now.steering && now.needs_a_person).then_some("attend")
    }),
    bind(Action::Toggle, "space", "Pause or continue; play or stop in a replay", toggle),
    bind(Action::NextMatch, "n", "Go to the next match", |now| {
        (now.reading && now.has_matches).then_some("next match")
    }),
    bind(Action::Thinking, "t", "Unfold or fold thinking in a transcript", |now| now.reading.then_some("thinking")),
    bind(Action::Request, "R", "Show the exact request, sent or about to be", |now| now.reading.then_some("request")),
    bind(Action::Filter, "F", "Filter the bus by agent, kind or state", |now| {
        (now.view == View::Bus).then_some("filter")
    }),
    bind(Action::Mail, "m", "Send mail to an agent", |now| (now.view == View::Bus && now.steering).then_some("send")),
    bind(Action::Drop, "x", "Drop the selected waiting message", |now| {
        (now.view == View::Bus && now.steering).then_some("drop")
    }),
    bind(Action::Step, "s", "Step: let one call through, or move one step on in the past", |now| {
        (now.steering && (now.paused || !now.needs_a_person)).then_some("step")
    }),
    bind(Action::Edit, "e", "Edit the selected prompt, system prompt or value", |now| now.steering.then_some("edit")),
    bind(Action::Reroute, "r", "Reroute: choose the step that comes next", |now| {
        (now.steering && !now.tapped).then_some("reroute")
    }),
    bind(Action::Fork, "f", "Fork from this moment", |now| (!now.steering && !now.tapped).then_some("fork")),
    bind(Action::Why, "w", "Why: who waits for what, what looks wrong, and the fixes", |_| Some("why")),
    bind(Action::Earlier, "←", "Look one step back in time", |_| Some("back")),
    bind(Action::Later, "→", "Look one step on in time", |now| now.in_the_past.then_some("on")),
    bind(Action::Present, "end", "Go to the present, or the end of a recording", |now| {
        now.in_the_past.then_some("latest")
    }),
    bind(Action::More, "+ =", "Zoom the timeline in, or play faster", |now| {
        if now.view == View::Timeline { Some("zoom") } else { now.playing.then_some("faster") }
    }),
    bind(Action::Break, "b", "Set or clear a breakpoint on the selection; on a key, a watch", |_| Some("break")),
    bind(Action::Enter, "enter", "Open a transcript; on a value, a message or a lane, go to its moment", |now| {
        (!now.reading).then_some("open")
    }),
    bind(Action::Relative, "p", "Switch between a fork and its parent", |now| {
        now.has_relative.then_some("parent/fork")
    }),
    bind(Action::Compare, "d", "Compare a fork with its parent", |now| now.has_relative.then_some("diff")),
    bind(Action::Search, "/", "Search the whole run", |_| Some("search")),
    quiet(Action::PreviousMatch, "N", "Go to the previous match"),
    quiet(Action::StepBack, "S", "Step backward in time"),
    quiet(Action::Next, ".", "Let one whole step finish"),
    quiet(Action::Continue, "c", "Continue; in the past, on to the next breakpoint or watched write"),
    quiet(Action::ContinueBack, "C", "Run backward to the last breakpoint or watched write"),
    quiet(Action::Interrupt, "i", "Interrupt the selected call or program"),
    quiet(Action::Less, "-", "Zoom the timeline out, or play slower"),
    quiet(Action::LeapEarlier, "[", "Leap a twentieth of the run back"),
    quiet(Action::LeapLater, "]", "Leap a twentieth of the run on"),
    quiet(Action::Beginning, "home", "Go to the start of the run"),
    quiet(Action::Open, "o", "Read the selection in full: a message, or a key's history"),
    quiet(Action::Up, "↑ k", "Move up"),
    quiet(Action::Down, "↓ j", "Move down"),
    quiet(Action::Left, "h", "Move left, or pan the timeline"),
    quiet(Action::Right, "l", "Move right, or pan the timeline"),
    quiet(Action::PageUp, "pgup ctrl-u", "Move up a page"),
    quiet(Action::PageDown, "pgdn ctrl-d", "Move down a page"),
    quiet(Action::Top, "g", "Go to the top"),
    quiet(Action::Bottom, "G", "Go to the bottom, and follow it"),
    quiet(Action::FocusNext, "tab", "Focus the next pane or view"),
    quiet(Action::FocusPrevious, "shift-tab", "Focus the previous pane or view"),
    quiet(Action::Show(View::Overview), "1", "View: the four panes"),
    quiet(Action::Show(View::Tasks), "2", "View: the tree of tasks"),
    quiet(Action::Show(View::Graph), "3", "View: the graph"),
    quiet(Action::Show(View::Timeline), "4", "View: the timeline"),
    quiet(Action::Show(View::Board), "5", "View: the blackboard"),
    quiet(Action::Show(View::Bus), "6", "View: the bus"),
    quiet(Action::Show(View::Spend), "7", "View: spend"),
    quiet(Action::Show(View::Log), "8", "View: commands and notices, or a tapped program's output"),
    quiet(Action::Copy, "y", "Copy the selection, by OSC 52"),
    quiet(Action::Theme, "T", "Switch theme"),
    quiet(Action::Mouse, "M", "Turn the mouse off or on, so that the terminal can select text"),
    quiet(Action::Repaint, "ctrl-l", "Repaint"),
    quiet(Action::Suspend, "ctrl-z", "Suspend; the run is paused meanwhile"),
    quiet(Action::Palette, ": ：", "The palette: any command or action"),
    quiet(Action::Help, "? ？ f1", "Help"),
    quiet(Action::Quit, "q ctrl-c", "Quit, asking first if calls are in flight"),
];

impl Binding {
    pub fn first_key(&self) -> &'static str {
        self.keys.split(' ').next().unwrap_or_default()
    }
}

/// A key as [`BINDINGS`] writes it.
pub fn key_name(key: KeyEvent) -> String {
    let name = match key.code {
        KeyCode::Char(' ') => "space",
        KeyCode::Char(c) if key.modifiers.contains(KeyModifiers::CONTROL) => return format!("ctrl-{c}"),
        KeyCode::Char(c) => return c.to_string(),
        KeyCode::F(number) => return format!("f{number}"),
        KeyCode::Enter => "enter",
        KeyCode::Esc => "esc",
        KeyCode::Tab => "tab",
        KeyCode::BackTab => "shift-tab",
        KeyCode::Up => "↑",
        KeyCode::Down => "↓",
        KeyCode::Left => "←",
        KeyCode::Right => "→",
        KeyCode::Home => "home",
        KeyCode::End => "end",
        KeyCode::PageUp => "pgup",
        KeyCode::PageDown => "pgdn",
        _ => "",
    };
    name.to_owned()
}

pub fn action_of(key: &str) -> Option<Action> {
    BINDINGS.iter().find(|binding| binding.keys.split(' ').any(|bound| bound == key)).map(|binding| binding.action)
}

impl Action {
    /// How many rows it moves through a list, if it does.
    pub fn rows(self) -> Option<isize> {
        Some(match self {
            Self::Up => -1,
            Self::Down => 1,
            Self::PageUp => -12,
            Self::PageDown => 12,
            Self::Top => isize::MIN,
            Self::Bottom => isize::MAX,
            _ => return None,
        })
    }
}
