//! `save` and `reload`: the swarm file on disk, and the run's copy of it.

use std::path::Path;

use super::Verdict;
use super::prepare::checked;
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

pub(super) fn save(engine: &mut Engine, now_ms: u64, setup: &Setup) -> Verdict {
    let (said, sources) = save_edits(engine.state(), setup)?;
    sources.into_iter().for_each(|sources| engine.saved(now_ms, sources));
    Ok(said)
}

/// Writes a run's edits to its swarm file. Gives what to tell the person, and the files' new text if any changed.
pub fn save_edits(state: &State, setup: &Setup) -> Result<(String, Option<Sources>), String> {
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
    if writes.is_empty() {
        return Ok((format!("there are no edits to save{}", left_out.unwrap_or_default()), None));
    }
    for (path, text) in &writes {
        files::replace(path, text.as_bytes()).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    let said = format!("saved{}\n{}", left_out.unwrap_or_default(), saving.difference(old));
    Ok((said, Some(saving.sources)))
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
    super::prepare::check_keys(engine, &swarm)?;
    engine.reload(now_ms, &sources)
}
