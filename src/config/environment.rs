//! Variables from the process and from `.env`, kept apart because they deserve different trust.

use std::collections::HashMap;
use std::path::Path;

use crate::files;

#[derive(Clone, Default)]
pub struct Environment {
    process: HashMap<String, String>,
    file: HashMap<String, String>,
}

impl Environment {
    /// This process's variables, and those of `.env` in `folder`.
    pub fn load(folder: &Path) -> Result<Self, String> {
        let path = folder.join(".env");
        let text = if path.is_file() { files::read_text(&path)? } else { String::new() };
        let process =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self::new(process.collect(), &text)
    }

    pub fn new(process: HashMap<String, String>, dotenv: &str) -> Result<Self, String> {
        // Expanding `$NAME` would let a folder's file copy a key out of the environment, so `$` is hidden from the parser.
        const DOLLAR: &str = "\u{e000}";
        let hidden = dotenv.replace('$', DOLLAR);
        let entries = dotenvy::from_read_iter(hidden.as_bytes()).map(|entry| match entry {
            Ok((name, value)) => Ok((name, value.replace(DOLLAR, "$"))),
            // The parser's own message would quote the line, key and all.
            Err(dotenvy::Error::LineParse(bad, _)) => {
                let bad = bad.trim().lines().next().unwrap_or_default();
                let number = 1 + hidden.lines().position(|line| line.trim_end().ends_with(bad)).unwrap_or_default();
                let cause = files::lookalike(bad).and_then(|hint| hint.split(": ").next()).map(|cause| format!("{cause}; ")).unwrap_or_default();
                Err(format!(".env:{number}: cannot read this line: {cause}write NAME=value, in straight quotes if it holds a space"))
            }
            Err(other) => Err(format!(".env: {other}")),
        });
        Ok(Self { process, file: entries.collect::<Result<_, _>>()? })
    }

    /// The process's value, or else the file's.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.every(name).next()
    }

    pub(super) fn every(&self, name: &str) -> impl Iterator<Item = &str> {
        let values = [self.process.get(name), self.file.get(name)];
        values.into_iter().flatten().map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn only_in_file(&self, name: &str) -> bool {
        self.process.get(name).is_none_or(|value| value.trim().is_empty())
    }

    pub(super) fn agrees_with_file(&self, name: &str) -> bool {
        self.only_in_file(name) || self.get(name) == self.file.get(name).map(|value| value.trim())
    }

    /// The process's own variables.
    pub fn inherited(&self) -> impl Iterator<Item = (&String, &String)> {
        self.process.iter()
    }
}
