//! The filters that swarm files add to Jinja, and the built-in ones that must print as JSON does.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, Expression, State, Value, context, filters, tests};

use super::value::{items, printed};
use crate::text;

const LONGEST_LIST: usize = 4_000_000;

pub fn install(env: &mut Environment<'static>) {
    env.add_filter("tally", |list: &Value| {
        Ok::<_, Error>(Value::from_pairs(tally(list)?.into_iter().map(|(key, (_, count))| (key, count))))
    });
    env.add_filter("majority", majority);
    env.add_filter("tokens", |value: &Value| Ok::<_, Error>(text::tokens(&text_of(value)?)));
    env.add_filter("chunks", |value: &Value, size: u64| {
        let (whole, size) = (text_of(value)?, size.max(1));
        few_enough((text::tokens(&whole) / size) as usize * 2)?;
        Ok::<_, Error>(chunks(&whole, size).into_iter().collect::<Value>())
    });
    env.add_filter("matches", matches);
    env.add_test("matches", matches);
    env.add_filter("flatten", |list: &Value| {
        let mut flat = Vec::new();
        flatten(list_of(bounded(list)?)?, &mut flat);
        Ok::<_, Error>(flat)
    });
    env.add_filter("string", |value: &Value| text_of(value).map(|text| text.into_owned()));
    env.add_filter("join", join);
    refuse_missing_fields(env);
    bound_sizes(env);
}

/// Fuel is charged for what a filter has made, which for these could already be more than memory holds.
fn bound_sizes(env: &mut Environment<'static>) {
    static PLUS: LazyLock<Environment> = LazyLock::new(Environment::empty);
    static SUM: LazyLock<Result<Expression, Error>> = LazyLock::new(|| PLUS.compile_expression("a + b"));
    env.add_filter("+", |a: Value, b: Value| {
        let length = |side: &Value| defined(side).map(|side| side.as_object().and_then(|_| side.len()));
        match length(&a)?.zip(length(&b)?) {
            Some((0, 0)) if a.kind() != ValueKind::Map => return Ok(a),
            Some((left, right)) => few_enough(left.saturating_add(right))?,
            None => {}
        }
        let sum = SUM.as_ref().map_err(|error| refusal(error.to_string()))?.eval(context! { a, b });
        sum.map_err(|error| refusal(error.detail().unwrap_or("these cannot be added")))
    });
    env.add_filter("~", |a: &Value, b: &Value| Ok::<_, Error>([text_of(a)?, text_of(b)?].concat()));
    env.add_filter("pprint", |value: &Value| bounded(value).map(filters::pprint));
    env.add_filter("format", |state: &mut State, arguments: Rest<ValueOrKwargs>| {
        let as_json = |value: Value| match value.as_object().is_some() && !value.is_kwargs() {
            true => text_of(&value).map(|text| Value::from(&*text)),
            false => Ok(value),
        };
        let arguments = arguments.into_values().into_iter().map(as_json).collect::<Result<Vec<_>, _>>()?;
        Value::from_function(filters::format).call(state, &arguments)
    });
    env.add_filter("tojson", |value: &Value, indent: Option<Value>, named: Kwargs| {
        let asked = indent.clone().or(named.peek::<Option<Value>>("indent")?).and_then(|indent| indent.as_usize());
        if asked > Some(8) {
            return Err(refusal("`indent` may be at most 8"));
        }
        filters::tojson(bounded(value)?, indent, named)
    });
    env.add_filter("lines", |value: &Value| {
        few_enough(text_of(value)?.lines().count()).and_then(|()| filters::lines(value))
    });
    env.add_filter("split", |value: &Value, mark: Option<Arc<str>>, most: Option<i64>| {
        let whole = text_of(value)?;
        few_enough(
            mark.as_deref().map_or_else(|| whole.split_whitespace().count(), |mark| whole.matches(mark).count()),
        )?;
        filters::split(value, mark, most)
    });
}

fn few_enough(items: usize) -> Result<(), Error> {
    if items > LONGEST_LIST {
        Err(refusal(format!("a list would be over the limit of {LONGEST_LIST} items")))
    } else {
        Ok(())
    }
}

fn bounded(value: &Value) -> Result<&Value, Error> {
    super::value::measure(defined(value)?).map(|()| value).map_err(refusal)
}

/// Jinja's own filters and tests take a field that is missing for false or for none, which would hide a slip.
fn refuse_missing_fields(env: &mut Environment<'static>) {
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
    if value.as_str().is_some() { Ok(printed(value)) } else { bounded(value).map(printed) }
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
        // Space alone is no piece, and would cost a call.
        if held > 0 && held + weight > size && !part.trim().is_empty() {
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
