//! The person's settings: providers, prices, keys and folders.

mod environment;
mod prices;
mod providers;
mod secrets;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use environment::Environment;
pub use prices::{Price, Usage};
pub use providers::{Endpoint, Protocol, Provider};
pub use secrets::Secrets;
use serde::Deserialize;

use crate::{files, text};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    theme: Option<String>,
    mouse: Option<bool>,
    monthly_cost: Option<f64>,
    providers: BTreeMap<String, toml::Spanned<providers::Overrides>>,
    prices: BTreeMap<String, toml::Spanned<Price>>,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub theme: Option<String>,
    pub mouse: bool,
    pub monthly_cost: Option<f64>,
    pub providers: BTreeMap<String, Provider>,
    prices: BTreeMap<String, Price>,
}

impl Config {
    /// The built-in settings, overridden by `config.toml` where there is one.
    pub fn load() -> Result<Self, String> {
        let path = folders()?.config_dir().join("config.toml");
        let text = if path.exists() { files::read_text(&path)? } else { String::new() };
        Self::parse(&path.to_string_lossy(), &text)
    }

    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let file: File = files::parse_toml(name, text)?;
        let at =
            |span: std::ops::Range<usize>, why: String| format!("{name}:{}: {why}", files::line_of(text, span.start));
        let mut providers = providers::built_in();
        for (name, overrides) in file.providers {
            let provider = overrides.get_ref().apply(&name, providers.remove(&name));
            providers.insert(name, provider.map_err(|why| at(overrides.span(), why))?);
        }
        let mut prices: BTreeMap<String, Price> = files::parse_toml("prices.toml", include_str!("prices.toml"))?;
        for (model, price) in file.prices {
            let merged = split_model(&model).and_then(|_| price.get_ref().over(prices.get(&model)));
            prices.insert(model, merged.map_err(|why| at(price.span(), why))?);
        }
        Ok(Self {
            theme: file.theme,
            mouse: file.mouse.unwrap_or(true),
            monthly_cost: file.monthly_cost,
            providers,
            prices,
        })
    }

    /// The provider of a `provider/model`.
    pub fn provider_of(&self, model: &str) -> Result<&Provider, String> {
        let (name, _) = split_model(model)?;
        self.providers.get(name).ok_or_else(|| text::unknown("provider", name, self.providers.keys()))
    }

    /// The models that have a price.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.prices.keys().map(String::as_str)
    }

    /// What is known of a model. A dated snapshot, such as `-20261221`, is priced as the model itself.
    pub fn price(&self, model: &str) -> Option<&Price> {
        let dated = |length: usize| {
            let (name, date) = model.split_at_checked(model.len().checked_sub(length)?)?;
            (date.starts_with("-20") && date.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())).then_some(name)
        };
        [Some(model), dated(9), dated(11)].into_iter().flatten().find_map(|name| self.prices.get(name))
    }
}

/// The two halves of `provider/model`.
pub fn split_model(model: &str) -> Result<(&str, &str), String> {
    let halves = model.split_once('/').filter(|(provider, name)| !provider.is_empty() && !name.is_empty());
    halves
        .filter(|_| !model.contains(char::is_whitespace))
        .ok_or_else(|| format!("`{model}` is not a model: write provider/model, such as anthropic/claude-sonnet-5-6"))
}

pub fn folders() -> Result<directories::ProjectDirs, String> {
    directories::ProjectDirs::from("", "", "swarm-tui").ok_or_else(|| "there is no home folder; set HOME".to_owned())
}

/// Where recordings go, and what is known about them.
pub fn data_folder() -> Result<PathBuf, String> {
    Ok(folders()?.data_dir().to_owned())
}

#[cfg(test)]
mod tests;

/// The part of `provider/model` before the slash.
pub fn provider_name(model: &str) -> &str {
    model.split('/').next().unwrap_or_default()
}
