//! The shape of a reply or an input: its schema, and how to find a value that fits it in what a model wrote.

use std::sync::OnceLock;

use jsonschema::{PatternOptions, Validator};
use serde_json::{Value as Json, json};

use crate::text;

const TYPES: [&str; 4] = ["string", "number", "integer", "boolean"];

#[derive(Debug)]
pub struct Shape {
    pub schema: Json,
    /// Built on first use, since most runs start long before they need it.
    validator: OnceLock<Result<Validator, String>>,
}

impl Shape {
    /// From the short form: `string`, `"a|b"`, `[T]` and maps of those.
    pub fn short(form: &Json) -> Result<Self, String> {
        Ok(Self { schema: expand(form)?, validator: OnceLock::new() })
    }

    pub fn full(schema: Json) -> Result<Self, String> {
        let shape = Self { schema, validator: OnceLock::new() };
        shape.validator()?;
        Ok(shape)
    }

    fn validator(&self) -> Result<&Validator, String> {
        let build = || {
            let options = jsonschema::options().offline().with_pattern_options(PatternOptions::regex());
            options.build(&self.schema).map_err(|error| format!("this is not a usable JSON Schema: {error}"))
        };
        self.validator.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    /// `value` with its parts read as their declared types, or why it does not fit.
    pub fn fit(&self, mut value: Json) -> Result<Json, String> {
        self.convert(&mut value, &self.schema, 0);
        let describe = |error: jsonschema::ValidationError| {
            let (place, what) = (error.instance_path().to_string(), text::clip(&error.to_string(), 200));
            if place.is_empty() { what } else { format!("at {place}: {what}") }
        };
        let faults: Vec<String> = self.validator()?.iter_errors(&value).take(5).map(describe).collect();
        if faults.is_empty() { Ok(value) } else { Err(faults.join("; ")) }
    }

    fn convert(&self, value: &mut Json, schema: &Json, depth: usize) {
        let target = schema["$ref"].as_str().and_then(|path| self.schema.pointer(path.strip_prefix('#')?));
        if let Some(target) = target.filter(|_| depth < 100) {
            self.convert(value, target, depth + 1);
        }
        let allows = |kind: &str| match &schema["type"] {
            Json::Array(kinds) => kinds.iter().any(|one| one == kind),
            one => one == kind,
        };
        match value {
            Json::Object(fields) => {
                fields.iter_mut().for_each(|(name, part)| self.convert(part, &schema["properties"][name], depth + 1));
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.convert(item, &schema["items"], depth + 1)),
            Json::String(word) if !allows("string") => match word.trim().to_lowercase().parse() {
                Ok(flag @ Json::Bool(_)) if allows("boolean") => *value = flag,
                Ok(number @ Json::Number(_)) if allows("number") || allows("integer") => *value = number,
                _ => {}
            },
            Json::Number(number) if schema["type"] == "string" => *value = number.to_string().into(),
            _ => {}
        }
    }

    /// The one value in `reply` that fits: bare, fenced or inside prose.
    pub fn find(&self, reply: &str) -> Result<Json, String> {
        let reply = reply.trim();
        let wants_word = self.schema["type"] == "string" || self.schema["enum"].is_array();
        let whole =
            serde_json::from_str::<Json>(reply).ok().filter(|json| !wants_word || self.fit(json.clone()).is_ok());
        let candidates = match whole {
            Some(json) => vec![json],
            None if wants_word && self.fit(reply.into()).is_ok() && !reply.starts_with("```") => vec![reply.into()],
            None => embedded(reply, wants_word),
        };
        let (mut fitting, mut closest) = (None::<Json>, None::<(usize, String)>);
        for candidate in candidates {
            let size = candidate.to_string().len();
            match (self.fit(candidate), &fitting) {
                (Ok(value), Some(first)) if value != *first => {
                    return Err("the reply holds two different values that fit; give exactly one".to_owned());
                }
                (Ok(value), _) => fitting = Some(value),
                (Err(why), _) => closest = closest.max(Some((size, why))),
            }
        }
        fitting.ok_or_else(|| closest.map_or("the reply holds no JSON that can be read".to_owned(), |(_, why)| why))
    }
}

/// The JSON values inside prose. Parts of a broken value are passed over, since they may say the opposite of the whole.
fn embedded(prose: &str, strings_too: bool) -> Vec<Json> {
    let fenced = prose.split("```").skip(1).step_by(2).map(|block| block.strip_prefix("json").unwrap_or(block));
    let scalars = fenced.filter_map(|block| serde_json::from_str::<Json>(block).ok());
    let mut found: Vec<Json> = scalars.filter(|json| !json.is_object() && !json.is_array()).collect();
    let mut rest = prose;
    while let Some(start) = rest.find(|c| c == '{' || c == '[' || (strings_too && c == '"')) {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Json>();
        let used = match values.next() {
            Some(Ok(value)) => {
                found.push(value);
                values.byte_offset()
            }
            broken => broken_length(rest, broken.and_then(Result::err)),
        };
        rest = &rest[used..];
    }
    found
}

/// How much of `text`, which opens a value that does not parse, belongs to that value.
fn broken_length(text: &str, error: Option<serde_json::Error>) -> usize {
    let looks_like_json = !text.starts_with('"') && text[1..].trim_start().starts_with(['"', '{', '[']);
    let mut depth = 0;
    let closes = |c| {
        depth += i32::from(matches!(c, '{' | '[')) - i32::from(matches!(c, '}' | ']'));
        depth == 0
    };
    if looks_like_json {
        return text.find(closes).map_or(text.len(), |end| end + 1);
    }
    // A quote in prose may be the closing one, but what a list has read is not read again.
    let read = error.filter(|_| !text.starts_with('"')).map_or(0, |error| {
        text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum::<usize>() + error.column()
    });
    text.floor_char_boundary(read.saturating_sub(1)).max(1)
}

fn expand(form: &Json) -> Result<Json, String> {
    match form {
        Json::String(name) if TYPES.contains(&name.as_str()) => Ok(json!({ "type": name })),
        Json::String(words) if words.contains('|') => {
            Ok(json!({ "type": "string", "enum": words.split('|').map(str::trim).collect::<Vec<_>>() }))
        }
        Json::String(name) => Err(text::unknown("type", name, TYPES)),
        Json::Array(items) if items.len() == 1 => Ok(json!({ "type": "array", "items": expand(&items[0])? })),
        Json::Object(fields) => {
            let properties = fields.iter().map(|(name, part)| Ok((name, expand(part)?)));
            let properties = properties.collect::<Result<Json, String>>()?;
            Ok(json!({ "type": "object", "properties": properties, "required": fields.keys().collect::<Vec<_>>() }))
        }
        _ => Err(format!("`{form}` is not a shape: use string, number, integer, boolean, \"a|b\", [T] or a map")),
    }
}
