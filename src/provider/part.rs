//! JSON on its way out. Every request repeats its whole conversation, so this borrows its texts and hashes no key.

use std::borrow::Cow;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value as Json;
use serde_json::value::RawValue;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Part<'a> {
    /// Left out of an object.
    Nothing,
    Text(Cow<'a, str>),
    /// Written as it is.
    Raw(&'a RawValue),
    Tree(&'a Json),
    Json(Box<Json>),
    List(Vec<Self>),
    #[serde(serialize_with = "fields")]
    Object(Vec<(&'a str, Self)>),
}

fn fields<S: Serializer>(fields: &[(&str, Part)], serializer: S) -> Result<S::Ok, S::Error> {
    let given = fields.iter().filter(|(_, part)| !matches!(part, Part::Nothing));
    serializer.collect_map(given.map(|(key, part)| (key, part)))
}

pub(super) fn object<'a>(fields: impl Into<Vec<(&'a str, Part<'a>)>>) -> Part<'a> {
    Part::Object(fields.into())
}

/// A message of a conversation, as all three protocols write one.
pub(super) fn message<'a>(role: &'a str, content: impl Into<Part<'a>>) -> Part<'a> {
    object([("role", role.into()), ("content", content.into())])
}

/// A list, or nothing in place of an empty one.
pub(super) fn some<'a>(items: impl IntoIterator<Item = Part<'a>>) -> Part<'a> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty()).map_or(Part::Nothing, Part::List)
}

/// A number, a truth value or a tree. Null is nothing.
pub(super) fn json<'a>(value: impl Into<Json>) -> Part<'a> {
    Some(value.into()).filter(|value| !value.is_null()).map_or(Part::Nothing, |value| Part::Json(Box::new(value)))
}

/// Reads only as much of recorded JSON as `T` names. What does not fit is the default.
pub(super) fn peek<'a, T: Deserialize<'a> + Default>(raw: &'a RawValue) -> T {
    T::deserialize(raw).unwrap_or_default()
}

/// The `type` of a block or an item.
pub(super) fn kind(raw: &RawValue) -> &str {
    #[derive(Default, Deserialize)]
    struct Typed<'a> {
        r#type: &'a str,
    }
    peek::<Typed>(raw).r#type
}

impl<'a> From<&'a str> for Part<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Part<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a, T: Into<Part<'a>>> From<Option<T>> for Part<'a> {
    fn from(part: Option<T>) -> Self {
        part.map_or(Self::Nothing, Into::into)
    }
}
