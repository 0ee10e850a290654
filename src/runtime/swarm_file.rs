//! `save` and `reload`: the swarm file on disk, and the run's copy of it.

use std::path::{Path, PathBuf};

use super::Verdict;
use super::checks::checked;
use crate::engine::{Engine, Setup, saving};
use crate::run::State;
use crate::swarm::Sources;
use crate::{files, text};

fn path_of(state: &State) -> Result<&Path, String> {
    state.paths.swarm_file.as_deref().ok_or_else(|| match state.is_tapped() {
        true => "that needs a swarm file, and this run is a tapped program".to_owned(),
        false => "this run has no swarm file here; `swarm-tui new` copies a bundled one out".to_owned(),
    })
}

/// A run's edits, ready to be written to its swarm file.
pub struct Save {
    /// What to tell the person.
    pub said: String,
    /// The files' new text, if any changes.
    pub(super) sources: Option<Sources>,
    writes: Vec<(PathBuf, String)>,
}

impl Save {
    pub fn changes_a_file(&self) -> bool {
        !self.writes.is_empty()
    }

    pub fn write(&self) -> Result<(), String> {
        self.writes.iter().try_for_each(|(path, text)| {
            files::replace(path, text.as_bytes()).map_err(|error| format!("cannot write {}: {error}", path.display()))
        })
    }
}

/// Whether the swarm file on disk is no longer the one that the run has.
pub fn file_has_changed(state: &State) -> bool {
    path_of(state).and_then(Sources::read).is_ok_and(|now| now != state.swarm.sources)
}

pub fn plan_save(state: &State, setup: &Setup) -> Result<Save, String> {
    let (folder, old) = (path_of(state)?.with_file_name(""), &state.swarm.sources);
    let saving = saving(state)?;
    let left_out = (!saving.left_out.is_empty())
        .then(|| format!("; not saved, having no place in a file: {}", text::listing(&saving.left_out)));
    let mut writes = Vec::new();
    for (name, new) in saving.sources.files.iter().filter(|(name, new)| old.files.get(*name) != Some(new)) {
        let path = folder.join(name);
        let on_disk = files::read_text(&path)?;
        if setup.secrets.appear_in(&on_disk) {
            return Err(format!("{} holds a provider key, which saving would lose; take it out first", path.display()));
        } else if Some(&on_disk) != old.files.get(name) {
            return Err(format!("{} has changed since the run read it; `reload` first", path.display()));
        }
        let as_saved = std::fs::read_to_string(&path).map_err(|error| error.to_string())?;
        let mark = if as_saved.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        writes.push((
            path,
            format!("{mark}{}", if as_saved.contains("\r\n") { new.replace('\n', "\r\n") } else { new.clone() }),
        ));
    }
    let (left_out, changes) = (left_out.unwrap_or_default(), saving.difference(old));
    let said = if writes.is_empty() {
        format!("there are no edits to save{left_out}")
    } else {
        format!("saved{left_out}\n{changes}")
    };
    Ok(Save { said, sources: (!writes.is_empty()).then_some(saving.sources), writes })
}

pub(super) fn reload(engine: &mut Engine, now_ms: u64, setup: &Setup) -> Verdict {
    let path = path_of(engine.state())?.to_owned();
    take_in(engine, now_ms, setup, &path)
}

pub(super) fn take_in(engine: &mut Engine, now_ms: u64, setup: &Setup, path: &Path) -> Verdict {
    let mut sources = Sources::read(path)?;
    sources.files.values_mut().for_each(|text| setup.secrets.blank(text));
    let header = &engine.state().header;
    let swarm = checked(&sources, Some(path), &setup.config, header.model.is_some() || header.script.is_some())?;
    super::checks::check_keys(engine, &swarm)?;
    engine.reload(now_ms, &sources)
}
