//! A model's reply. A run keeps every one, so a reply that is only text holds nothing else, and JSON in it stays text.

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::is_default;

/// JSON as its text, which takes a tenth of the room of a tree and goes back into a request as it is.
///
/// It is read through a tree, so that it is sound, and spelt one way however a recording was reformatted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Json")]
pub struct JsonText(Box<RawValue>);

impl JsonText {
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).unwrap_or_default())
    }

    pub fn raw(&self) -> &RawValue {
        &self.0
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn parse(&self) -> Json {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    /// One field of an object, or else null.
    pub fn field(&self, name: &str) -> Json {
        self.parse().get_mut(name).map(Json::take).unwrap_or_default()
    }

    /// The first field that holds text. What follows it, which may be a whole file, is not read.
    pub fn first_text(&self) -> String {
        struct First<'t>(&'t mut String);

        impl<'de> Visitor<'de> for First<'_> {
            type Value = ();

            fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
                while let Some((IgnoredAny, value)) = fields.next_entry::<_, &RawValue>()? {
                    if let Ok(text) = serde_json::from_str(value.get()) {
                        *self.0 = text;
                        break;
                    }
                }
                Ok(())
            }
        }
        let mut text = String::new();
        // Stopping early is an error to the reader.
        let _ = serde_json::Deserializer::from_str(self.text()).deserialize_map(First(&mut text));
        text
    }

    /// Whatever the order of their keys.
    pub fn says_the_same(&self, other: &Self) -> bool {
        self == other || self.parse() == other.parse()
    }

    pub fn is_object(&self) -> bool {
        self.text().starts_with('{')
    }
}

impl From<Json> for JsonText {
    fn from(json: Json) -> Self {
        Self::of(&json)
    }
}

impl PartialEq for JsonText {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl std::fmt::Display for JsonText {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.text())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or the model's own text when that was not JSON.
    pub input: JsonText,
    /// What the provider wants back beside the call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra: Option<JsonText>,
    /// A script's stand-in for the result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scripted: Option<Box<str>>,
}

/// Why a model stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    Whole,
    /// The provider paused its own tool loop, and wants the reply sent back.
    Unfinished,
    CutOff,
    Refused(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub text: Arc<str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub thinking: Arc<str>,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Box<[ToolCall]>,
    /// The provider's own form of the reply, when that holds more than the fields above.
    #[serde(skip_serializing_if = "is_default")]
    pub native: Option<JsonText>,
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Stop,
}

/// A reply as a run keeps it. Copies share its data.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Reply")]
pub enum KeptReply {
    Text(Arc<str>),
    Full(Arc<Reply>),
}

impl From<Reply> for KeptReply {
    fn from(reply: Reply) -> Self {
        match &reply {
            Reply { thinking, tools, native: None, stop: Stop::Whole, .. }
                if thinking.is_empty() && tools.is_empty() =>
            {
                Self::Text(reply.text)
            }
            _ => Self::Full(Arc::new(reply)),
        }
    }
}

impl Serialize for KeptReply {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.full().map_or_else(|| Cow::Owned(self.to_reply()), Cow::Borrowed).serialize(serializer)
    }
}

impl KeptReply {
    fn full(&self) -> Option<&Reply> {
        if let Self::Full(reply) = self { Some(reply) } else { None }
    }

    pub fn to_reply(&self) -> Reply {
        self.full().cloned().unwrap_or_else(|| Reply { text: self.text().clone(), ..Reply::default() })
    }

    pub fn text(&self) -> &Arc<str> {
        match self {
            Self::Text(text) => text,
            Self::Full(reply) => &reply.text,
        }
    }

    pub fn thinking(&self) -> &str {
        self.full().map_or("", |reply| &reply.thinking)
    }

    pub fn tools(&self) -> &[ToolCall] {
        self.full().map_or(&[], |reply| &reply.tools)
    }

    pub fn native(&self) -> Option<&JsonText> {
        self.full()?.native.as_ref()
    }

    pub fn stop(&self) -> &Stop {
        self.full().map_or(&Stop::Whole, |reply| &reply.stop)
    }

    /// It may be acted on and sent back.
    pub fn is_usable(&self) -> bool {
        matches!(self.stop(), Stop::Whole | Stop::Unfinished)
    }
}
