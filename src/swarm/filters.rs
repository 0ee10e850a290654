//! The filters that swarm files add to Jinja, and the built-in ones that must print as JSON does.

use indexmap::IndexMap;
use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::value::{items, printed};
use crate::text;

pub fn install(env: &mut Environment<'static>) {
    env.add_filter("tally", |list: &Value| {
        Ok::<_, Error>(Value::from_pairs(tally(list)?.into_iter().map(|(key, (_, count))| (key, count))))
    });
    env.add_filter("majority", majority);
    env.add_filter("tokens", |value: &Value| Ok::<_, Error>(text::tokens(&text_of(value)?)));
    env.add_filter("chunks", |value: &Value, size: u64| {
        Ok::<_, Error>(chunks(&text_of(value)?, size.max(1)).into_iter().collect::<Value>())
    });
    env.add_filter("matches", matches);
    env.add_test("matches", matches);
    env.add_filter("flatten", |list: &Value| {
        let mut flat = Vec::new();
        flatten(list_of(list)?, &mut flat);
        Ok::<_, Error>(flat)
    });
    env.add_filter("string", |value: &Value| text_of(value).map(|text| text.into_owned()));
    env.add_filter("join", join);
    refuse_missing_fields(env);
}

/// Jinja's own filters and tests take a field that is missing for false or for none, which would hide a slip.
fn refuse_missing_fields(env: &mut Environment<'static>) {
    use minijinja::{filters, tests};
    let by_field = [
        ("selectattr", Value::from_function(filters::selectattr)),
        ("rejectattr", Value::from_function(filters::rejectattr)),
        ("groupby", Value::from_function(filters::groupby)),
        ("sort", Value::from_function(filters::sort)),
        ("unique", Value::from_function(filters::unique)),
        ("min", Value::from_function(filters::min)),
        ("max", Value::from_function(filters::max)),
    ];
    for (name, filter) in by_field {
        env.add_filter(name, move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            require_field(&arguments).and_then(|()| filter.call(state, &arguments))
        });
    }
    let kinds = [
        ("none", tests::is_none as fn(&Value) -> bool),
        ("true", tests::is_true),
        ("false", tests::is_false),
        ("boolean", tests::is_boolean),
        ("number", tests::is_number),
        ("string", tests::is_string),
        ("sequence", tests::is_sequence),
        ("mapping", tests::is_mapping),
    ];
    for (name, test) in kinds {
        env.add_test(name, move |value: &Value| defined(value).map(test));
    }
}

/// Requires each item to have the field that a filter's arguments name, unless they allow for its absence.
fn require_field(arguments: &[Value]) -> Result<(), Error> {
    let named =
        |name| arguments.last().filter(|last| last.is_kwargs())?.get_attr(name).ok().filter(|it| !it.is_undefined());
    let field = named("attribute").or(arguments.get(1).cloned()).unwrap_or_default();
    let asks_for_it = matches!(arguments.get(2).and_then(Value::as_str), Some("defined" | "undefined"));
    let Some(fields) = field.as_str().filter(|_| !asks_for_it && named("default").is_none()) else { return Ok(()) };
    for item in arguments.first().and_then(items).unwrap_or_default() {
        for path in fields.split(',').map(str::trim) {
            path.split('.').try_fold(item.clone(), |whole, part| {
                let found = whole.get_item(&part.parse::<usize>().map_or_else(|_| part.into(), Value::from));
                let missing =
                    || refusal(format!("an item has no field `{path}`: {}", super::value::preview(&item, 80)));
                found.ok().filter(|found| !found.is_undefined()).ok_or_else(missing)
            })?;
        }
    }
    Ok(())
}

fn refusal(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, reason.into())
}

fn defined(value: &Value) -> Result<&Value, Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
}

fn text_of(value: &Value) -> Result<std::borrow::Cow<'_, str>, Error> {
    defined(value).map(printed)
}

fn list_of(value: &Value) -> Result<Vec<Value>, Error> {
    items(defined(value)?).ok_or_else(|| refusal(format!("this filter takes a list, not a {}", value.kind())))
}

fn tally(list: &Value) -> Result<IndexMap<String, (Value, usize)>, Error> {
    let mut counts = IndexMap::new();
    for item in list_of(list)? {
        counts.entry(text_of(&item)?.into_owned()).or_insert((item, 0)).1 += 1;
    }
    Ok(counts)
}

fn majority(list: &Value) -> Result<Value, Error> {
    let commonest = tally(list)?.into_values().min_by_key(|(_, count)| std::cmp::Reverse(*count));
    commonest.map(|(item, _)| item).ok_or_else(|| refusal("an empty list has no majority"))
}

fn matches(value: &Value, pattern: &str) -> Result<bool, Error> {
    Ok(regex::Regex::new(pattern).map_err(|error| refusal(error.to_string()))?.is_match(&text_of(value)?))
}

fn flatten(list: Vec<Value>, flat: &mut Vec<Value>) {
    for item in list {
        match items(&item) {
            Some(inner) => flatten(inner, flat),
            None => flat.push(item),
        }
    }
}

fn join(state: &State, list: &Value, rest: Rest<Value>, named: Kwargs) -> Result<String, Error> {
    let separator = rest.first().map(text_of).transpose()?.unwrap_or_default();
    let attribute = named.get::<Option<&str>>("attribute")?.or(rest.get(1).and_then(Value::as_str));
    let mut joined = String::new();
    for (index, item) in defined(list)?.try_iter()?.enumerate() {
        let item = attribute.map_or(Ok(item.clone()), |name| item.get_attr(name))?;
        let item = text_of(&item)?;
        state.consume_fuel((separator.len() + item.len()) as u64 / 64 + 1)?;
        joined.extend([if index == 0 { "" } else { &separator }, &item]);
    }
    Ok(joined)
}

/// Pieces of about `size` tokens that join back into `whole`. A paragraph is cut only when it is too long alone.
pub fn chunks(whole: &str, size: u64) -> Vec<&str> {
    let mut parts = Vec::new();
    split(whole, size, 0, &mut parts);
    let (mut pieces, mut start, mut end, mut held) = (Vec::new(), 0, 0, 0);
    for part in parts {
        let weight = text::tokens(part);
        if held > 0 && held + weight > size {
            pieces.push(&whole[start..end]);
            (start, held) = (end, 0);
        }
        end += part.len();
        held += weight;
    }
    pieces.extend((start < end).then(|| &whole[start..end]));
    pieces
}

fn split<'a>(part: &'a str, size: u64, level: usize, parts: &mut Vec<&'a str>) {
    const BREAKS: [&str; 5] = ["\n\n", "\n", "。", ". ", " "];
    if text::tokens(part) <= size {
        parts.push(part);
    } else if let Some(mark) = BREAKS.get(level) {
        part.split_inclusive(mark).for_each(|smaller| split(smaller, size, level + 1, parts));
    } else {
        let mut rest = part;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.ceil_char_boundary(size as usize * 3));
            parts.push(piece);
            rest = after;
        }
    }
}
