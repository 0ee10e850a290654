//! Provider keys, known only so that they can be blanked out of text.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Config, Environment};

/// Anything shorter is a placeholder, such as `none`, and blanking it would damage ordinary text.
const SHORTEST: usize = 16;
const BLANK: &str = "[key removed]";

#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, in case one holds another.
    keys: Vec<String>,
    variables: Vec<String>,
}

impl Secrets {
    pub fn new(config: &Config, env: &Environment) -> Self {
        let of_providers = config.providers.values().filter_map(|provider| provider.key_env.clone());
        let variables: Vec<String> =
            of_providers.chain(["ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY"].map(String::from)).collect();
        let mut secrets = Self::default();
        variables.iter().flat_map(|name| env.every(name)).for_each(|key| secrets.add(key));
        Self { variables, ..secrets }
    }

    pub fn add(&mut self, key: &str) {
        // Quotes that were meant for a shell are no part of what a server echoes.
        let key = key.trim_matches(['"', '\'']);
        if key.len() >= SHORTEST && !self.keys.iter().any(|known| known == key) {
            self.keys.push(key.to_owned());
            self.keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        }
    }

    /// Whether a child process must not inherit this variable.
    pub fn guards(&self, name: &str, value: &str) -> bool {
        self.variables.iter().any(|known| known == name) || self.appear_in(value)
    }

    pub fn appear_in(&self, text: &str) -> bool {
        self.keys.iter().any(|key| text.contains(key.as_str()))
    }

    pub fn blanked<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let present = self.keys.iter().filter(|key| text.contains(key.as_str()));
        present.fold(Cow::Borrowed(text), |text, key| Cow::Owned(text.replace(key.as_str(), BLANK)))
    }

    pub fn blank(&self, text: &mut String) {
        if let Cow::Owned(clean) = self.blanked(text) {
            *text = clean;
        }
    }

    /// Blanks every text inside whatever is written as JSON.
    pub fn blank_json<T: Serialize + DeserializeOwned + Default>(&self, json: &mut T) {
        let text = serde_json::to_string(json).unwrap_or_default();
        if let Cow::Owned(clean) = self.blanked(&text) {
            *json = serde_json::from_str(&clean).unwrap_or_default();
        }
    }

    /// Takes what is safe to show from the front of a stream's text, leaving an end that may be the start of a key.
    pub fn release(&self, pending: &mut String) -> String {
        self.blank(pending);
        let opens_a_key =
            |start: &usize| self.keys.iter().any(|key| key.as_bytes().starts_with(&pending.as_bytes()[*start..]));
        let earliest = pending.len().saturating_sub(self.keys.first().map_or(0, String::len));
        let held = (earliest..pending.len()).filter(|start| pending.is_char_boundary(*start)).find(opens_a_key);
        let rest = pending.split_off(held.unwrap_or(pending.len()));
        std::mem::replace(pending, rest)
    }
}
