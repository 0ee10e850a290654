//! Model providers: the built-in ones, a person's own, and the address and key that each is reached with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Environment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Anthropic,
    Chat,
    Responses,
}

impl Protocol {
    /// What is added to a base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Anthropic => "/messages",
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    pub protocol: Protocol,
    pub base_url: String,
    /// The variable that overrides the address, and what its official SDK adds to that.
    url_env: Option<(&'static str, &'static str)>,
    pub key_env: Option<String>,
    pub requests_per_minute: Option<u32>,
    /// What Chat Completions calls the cap on output here.
    pub max_tokens_field: String,
    /// It constrains replies to a JSON Schema, whatever the model.
    pub json_schema: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Overrides {
    protocol: Option<Protocol>,
    base_url: Option<String>,
    key_env: Option<String>,
    requests_per_minute: Option<std::num::NonZeroU32>,
    max_tokens_field: Option<String>,
    json_schema: Option<bool>,
}

/// Where a provider is reached, and with which key.
#[derive(Clone)]
pub struct Endpoint {
    pub url: reqwest::Url,
    pub key: Option<String>,
}

fn provider(name: &str, protocol: Protocol, base_url: &str) -> Provider {
    Provider {
        name: name.to_owned(),
        protocol,
        base_url: base_url.to_owned(),
        url_env: None,
        key_env: None,
        requests_per_minute: None,
        max_tokens_field: "max_tokens".to_owned(),
        json_schema: false,
    }
}

pub(super) fn built_in() -> BTreeMap<String, Provider> {
    let hosted =
        |name, protocol, url, key: &str| Provider { key_env: Some(key.to_owned()), ..provider(name, protocol, url) };
    let chat = |name, url, key| hosted(name, Protocol::Chat, url, key);
    let newer_cap = |base| Provider { max_tokens_field: "max_completion_tokens".to_owned(), ..base };
    let local = |name, url| Provider { json_schema: true, ..provider(name, Protocol::Chat, url) };
    let anthropic = hosted("anthropic", Protocol::Anthropic, "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY");
    let openai = hosted("openai", Protocol::Responses, "https://api.openai.com/v1", "OPENAI_API_KEY");
    let all = [
        Provider { url_env: Some(("ANTHROPIC_BASE_URL", "/v1")), ..anthropic },
        newer_cap(Provider { url_env: Some(("OPENAI_BASE_URL", "")), ..openai }),
        chat("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
        chat("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
        newer_cap(chat("kimi", "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY")),
        chat("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        newer_cap(chat("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY")),
        chat("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
        local("ollama", "http://localhost:11434/v1"),
        local("llamacpp", "http://localhost:8080/v1"),
        local("vllm", "http://localhost:8000/v1"),
    ];
    all.into_iter().map(|provider| (provider.name.clone(), provider)).collect()
}

fn address(text: &str) -> Result<reqwest::Url, String> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("`{text}` is not an address that starts with http:// or https://"))
}

impl Overrides {
    pub(super) fn apply(&self, name: &str, built_in: Option<Provider>) -> Result<Provider, String> {
        let own = self.protocol.zip(self.base_url.as_ref()).map(|(protocol, url)| provider(name, protocol, url));
        let base = built_in.or(own).ok_or_else(|| format!("provider `{name}` needs `protocol` and `base_url`"))?;
        self.base_url.as_deref().map(address).transpose()?;
        let is_a_name = |name: &String| {
            name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && (name.len() < 32 || *name == name.to_uppercase())
        };
        if !self.key_env.iter().all(is_a_name) {
            return Err(
                "`key_env` is the name of a variable, such as LAB_KEY; the key itself goes in that variable or in .env"
                    .to_owned(),
            );
        }
        Ok(Provider {
            protocol: self.protocol.unwrap_or(base.protocol),
            url_env: base.url_env.filter(|_| self.base_url.is_none()),
            base_url: self.base_url.clone().unwrap_or(base.base_url),
            key_env: self.key_env.clone().or(base.key_env),
            requests_per_minute: self.requests_per_minute.map(u32::from),
            max_tokens_field: self.max_tokens_field.clone().unwrap_or(base.max_tokens_field),
            json_schema: self.json_schema.unwrap_or(base.json_schema),
            name: base.name,
        })
    }
}

impl Provider {
    pub fn has_web_search(&self) -> bool {
        self.protocol != Protocol::Chat
    }

    /// The base URL in force. One from `.env` is refused beside a key from anywhere else.
    pub fn base(&self, env: &Environment) -> Result<reqwest::Url, String> {
        let Some((variable, url, suffix)) =
            self.url_env.and_then(|(name, suffix)| Some((name, env.get(name)?, suffix)))
        else {
            return address(&self.base_url);
        };
        if let Some(key_env) =
            self.key_env.as_ref().filter(|key| env.only_in_file(variable) && !env.agrees_with_file(key))
        {
            return Err(format!(
                "{variable} is set in .env, but {key_env} comes from your environment. So that a folder cannot send \
                 your key elsewhere, set both in the same place."
            ));
        }
        address(&format!("{}{suffix}", url.trim_end_matches('/'))).map_err(|why| format!("{variable}: {why}"))
    }

    pub fn endpoint(&self, env: &Environment) -> Result<Endpoint, String> {
        let mut url = self.base(env)?;
        url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), self.protocol.path()));
        let key = self.key_env.as_ref().map(|name| match env.get(name) {
            Some(key) if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(key.to_owned()),
            Some(_) => Err(format!("{name} holds a space, a curly quote or another character that no key has")),
            None => Err(format!("provider `{}` needs a key: set {name} in the environment or in .env", self.name)),
        });
        Ok(Endpoint { url, key: key.transpose()? })
    }
}
