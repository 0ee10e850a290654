//! The demo's guide: one line that says what to try next, worked out from where the run stands.

use crate::run::{NoteKind, Standing, State};

pub fn is_demo(state: &State) -> bool {
    &*state.header.name == "demo" && state.header.script.is_some() && state.paths.swarm_file.is_none()
}

pub fn advice(state: &State) -> &'static str {
    let last = |verbs: &[&str]| {
        state
            .notes
            .iter()
            .rposition(|note| note.kind == NoteKind::Command && verbs.iter().any(|verb| note.text.starts_with(verb)))
    };
    let (edited, rerouted) = (last(&["prompt draft", "prompt writer", "system writer"]), last(&["reroute draft"]));
    let rejected = state.tasks[crate::run::ROOT].key("review").is_some();
    match (state.control.pause.is_some(), edited.is_some(), rerouted > edited) {
        _ if state.is_finished() && edited.is_some() => {
            "Your edit changed the outcome. ← looks back, 2 to 8 are views, q quits."
        }
        _ if state.is_finished() => "Done. ← looks back, f forks from there, and q quits.",
        _ if state.count(Standing::Failed) + state.count(Standing::Held) > 0 => {
            "A step is held. Press w to see why, or r to send the run elsewhere."
        }
        (false, false, _) if rejected => "1/4  Rejected, and it will be again. Press Space to pause.",
        (false, false, _) => "1/4  The writer was told to hype. Press Space to pause once you see it.",
        (true, false, _) => "2/4  Press e, change the last line to ask for plain facts, and Ctrl-S.",
        (true, true, false) if state.steps.contains_key("draft") => {
            "3/4  Press r and choose draft, so that the writer goes again."
        }
        (true, true, _) => "4/4  Press Space to continue.",
        (false, true, _) => "The writer has your prompt now. Watch its next draft, and the review.",
    }
}
