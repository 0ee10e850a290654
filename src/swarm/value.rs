//! Blackboard values. They are the template engine's own, so that a read copies nothing.

use std::borrow::Cow;

pub use minijinja::Value;
use minijinja::value::{Serde, ValueKind};
use serde_json::Value as Json;

use crate::text::clip;

/// Deeper values could not be read back from a recording.
const DEEPEST: usize = 100;

pub fn null() -> Value {
    Value::from(())
}

pub fn from_json(json: &Json) -> Value {
    Value::from(Serde(json))
}

pub fn to_json(value: &Value) -> Json {
    serde_json::to_value(value).unwrap_or_default()
}

/// Text as it is, and anything else as JSON.
pub fn printed(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| Cow::Owned(serde_json::to_string(value).unwrap_or_default()), Cow::Borrowed)
}

/// Like [`printed`], with JSON laid out on several lines.
pub fn pretty(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| Cow::Owned(serde_json::to_string_pretty(value).unwrap_or_default()), Cow::Borrowed)
}

/// The start of a value on one line, at a cost that does not depend on its size.
pub fn preview(value: &Value, chars: usize) -> String {
    if let Some(text) = value.as_str() {
        return clip(text, chars);
    }
    let mut room = std::io::Cursor::new(vec![0; chars * 4 + 8].into_boxed_slice());
    // The writer fails once it is full, which is what ends the work early.
    let _ = serde_json::to_writer(&mut room, value);
    clip(&String::from_utf8_lossy(&room.get_ref()[..room.position() as usize]), chars)
}

/// The items of a list. Text and maps are not lists.
pub fn items(value: &Value) -> Option<Vec<Value>> {
    let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
    is_list.then(|| value.try_iter().ok().map(Iterator::collect)).flatten()
}

/// The same value as plain data, as it would come back from JSON. An undefined part is an error.
pub fn plain(value: &Value) -> Result<Value, String> {
    plain_within(value, DEEPEST, &mut 5_000_000)
}

fn plain_within(value: &Value, depth: usize, parts: &mut usize) -> Result<Value, String> {
    let depth = depth.checked_sub(1).ok_or_else(|| format!("the value is nested more than {DEEPEST} deep"))?;
    // Parts may be shared many times over, so size is counted as it would be written out.
    *parts = parts.checked_sub(1 + value.as_str().map_or(0, str::len) / 16).ok_or("the value is too large")?;
    let inside = || value.try_iter().map_err(|error| error.to_string());
    match value.kind() {
        ValueKind::Undefined => Err("a part of the value is undefined".to_owned()),
        ValueKind::Number if f64::try_from(value.clone()).is_ok_and(|number| !number.is_finite()) => {
            Err("the value is not a finite number".to_owned())
        }
        ValueKind::None | ValueKind::Bool | ValueKind::Number | ValueKind::String => Ok(value.clone()),
        ValueKind::Seq | ValueKind::Iterable => inside()?.map(|item| plain_within(&item, depth, parts)).collect(),
        ValueKind::Map => {
            let field = |key: Value| {
                let part = plain_within(&value.get_item(&key).unwrap_or_default(), depth, parts)?;
                Ok((printed(&key).into_owned(), part))
            };
            Ok(Value::from_pairs(inside()?.map(field).collect::<Result<Vec<_>, String>>()?))
        }
        _ => Err(format!("`{value}` is not data")),
    }
}
