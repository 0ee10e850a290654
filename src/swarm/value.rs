//! Blackboard values. They are the template engine's own, so that a read copies nothing.

use std::borrow::Cow;
use std::io::Cursor;

pub use minijinja::Value;
use minijinja::value::ValueKind;
use serde_json::Value as Json;

use super::compact;
use crate::text::clip;

/// Deeper values could not be read back from a recording.
const DEEPEST: usize = 100;
/// About the memory that one value may take.
const LARGEST: usize = 60 << 20;

pub fn null() -> Value {
    Value::from(())
}

pub fn from_json(json: &Json) -> Value {
    compact::read(json).unwrap_or_else(|_| null())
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
    clip(&written_start(chars * 4 + 8, |room| serde_json::to_writer(room, value)), chars)
}

/// Like [`pretty`], unless that is over `bytes` long: then its start is the error. The rest is never laid out.
pub fn pretty_within(value: &Value, bytes: usize) -> Result<Cow<'_, str>, String> {
    let longer = || Cow::Owned(written_start(bytes + 1, |room| serde_json::to_writer_pretty(room, value)));
    let text = value.as_str().map_or_else(longer, Cow::Borrowed);
    if text.len() <= bytes { Ok(text) } else { Err(text[..text.floor_char_boundary(bytes)].to_owned()) }
}

/// Whether `json` is exactly how a value is written. No more of the value than that is laid out.
pub fn is_written_as(value: &Value, json: &str) -> bool {
    written_start(json.len() + 1, |room| serde_json::to_writer(room, value)) == json
}

fn written_start(bytes: usize, write: impl FnOnce(&mut Cursor<Box<[u8]>>) -> serde_json::Result<()>) -> String {
    let mut room = Cursor::new(vec![0; bytes].into_boxed_slice());
    // The writer fails once it is full, which is what ends the work early.
    let _ = write(&mut room);
    String::from_utf8_lossy(&room.get_ref()[..room.position() as usize]).into_owned()
}

/// The items of a list. Text and maps are not lists.
pub fn items(value: &Value) -> Option<Vec<Value>> {
    let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
    is_list.then(|| value.try_iter().ok().map(Iterator::collect)).flatten()
}

/// The same value as plain data, as it would come back from JSON. An undefined part is an error.
pub fn plain(value: &Value) -> Result<Value, String> {
    measure(value).and_then(|()| as_data(value))
}

/// Requires a value to be of a size that can be copied and written out. Its parts may be shared many times over.
pub(super) fn measure(value: &Value) -> Result<(), String> {
    fn within(value: &Value, depth: usize, room: &mut usize) -> Result<(), String> {
        let depth = depth.checked_sub(1).ok_or_else(|| format!("the value is nested more than {DEEPEST} deep"))?;
        let size = if value.as_object().is_some() { 128 } else { 24 + value.as_str().map_or(0, str::len) };
        *room =
            room.checked_sub(size).ok_or_else(|| format!("the value is over the limit of {} MiB", LARGEST >> 20))?;
        for part in value.as_object().and_then(|_| value.try_iter().ok()).into_iter().flatten() {
            within(&part, depth, room)?;
            if value.kind() == ValueKind::Map {
                within(&value.get_item(&part).unwrap_or_default(), depth, room)?;
            }
        }
        Ok(())
    }
    within(value, DEEPEST, &mut { LARGEST })
}

fn as_data(value: &Value) -> Result<Value, String> {
    let inside = || value.try_iter().map_err(|error| error.to_string());
    match value.kind() {
        ValueKind::Undefined => Err("a part of the value is undefined".to_owned()),
        ValueKind::Number if f64::try_from(value.clone()).is_ok_and(|number| !number.is_finite()) => {
            Err("the value is not a finite number".to_owned())
        }
        ValueKind::None | ValueKind::Bool | ValueKind::Number | ValueKind::String => Ok(value.clone()),
        ValueKind::Seq | ValueKind::Iterable => inside()?.map(|item| as_data(&item)).collect(),
        ValueKind::Map => {
            let field = |key: Value| {
                let part = as_data(&value.get_item(&key).unwrap_or_default())?;
                Ok((printed(&key).as_ref().into(), part))
            };
            inside()?.map(field).collect::<Result<_, _>>().map(compact::map)
        }
        _ => Err(format!("`{value}` is not data")),
    }
}
