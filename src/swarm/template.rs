//! Templates and expressions, compiled once. Evaluating one also tells which names it really read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use minijinja::Value;
use minijinja::value::Object;

use super::jinja::{Code, names_in};
use super::value::{self, printed};
use super::yaml::Place;
use crate::text::Name;

#[derive(Debug)]
enum Form {
    Constant(Value),
    Text(Code),
    Expression(Code),
    List(Vec<Template>),
    Map(Vec<(Name, Template)>),
}

#[derive(Debug)]
pub struct Template {
    pub source: String,
    /// What it may read, with fields: `review.passed`.
    pub paths: Vec<String>,
    pub at: Place,
    /// Every name that it looks up, its own `set` and `for` names included, since one may first be read from outside.
    lookups: Vec<Name>,
    form: Form,
}

/// A result, with the names that were read for it.
#[derive(Debug)]
pub struct Evaluated<T> {
    pub value: T,
    pub read: Vec<Name>,
}

#[derive(Debug)]
struct Bindings(Vec<(Name, Value, AtomicBool)>);

impl Object for Bindings {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (_, value, read) = self.0.iter().find(|(name, ..)| Some(&**name) == key.as_str())?;
        read.store(true, Ordering::Relaxed);
        Some(value.clone())
    }
}

impl Template {
    /// Compiles text with `{{ }}` in it. One that is a lone expression keeps its value's type.
    pub fn text(source: &str) -> Result<Self, String> {
        if !["{{", "{%", "{#"].iter().any(|opening| source.contains(opening)) {
            return Ok(Self::constant(Value::from(source)));
        }
        let (paths, lookups) = names_in(source.to_owned())?;
        let form = match inside_braces(source).and_then(|inner| Code::compile(inner, true).ok()) {
            Some(lone) => Form::Expression(lone),
            None => Form::Text(Code::compile(source, false)?),
        };
        Ok(Self { source: source.to_owned(), paths, lookups, at: Place::default(), form })
    }

    /// Compiles an expression, with or without `{{ }}` around it.
    pub fn expression(source: &str) -> Result<Self, String> {
        let bare = inside_braces(source).unwrap_or(source).trim();
        let explain = |why: String| match crate::files::lookalike(bare) {
            Some(hint) => format!("{why}; {hint}"),
            None if bare.contains("{{") => format!("{why}; this is an expression, so write names without `{{{{ }}}}`"),
            None => why.replace("end of variable block", "end of the expression"),
        };
        let (paths, lookups) = names_in(format!("{{{{ {bare} }}}}")).map_err(explain)?;
        let compiled = Code::compile(bare, true).map_err(explain)?;
        Ok(Self { source: bare.to_owned(), paths, lookups, at: Place::default(), form: Form::Expression(compiled) })
    }

    pub fn constant(value: Value) -> Self {
        Self {
            source: printed(&value).into_owned(),
            paths: Vec::new(),
            lookups: Vec::new(),
            at: Place::default(),
            form: Form::Constant(value),
        }
    }

    pub fn list(parts: Vec<Self>) -> Self {
        let source = format!("[{}]", parts.iter().map(|part| &*part.source).collect::<Vec<_>>().join(", "));
        let paths = parts.iter().flat_map(|part| part.paths.clone()).collect();
        let lookups = parts.iter().flat_map(|part| part.lookups.clone()).collect();
        Self { source, paths, lookups, at: Place::default(), form: Form::List(parts) }
    }

    pub fn map(parts: Vec<(Name, Self)>) -> Self {
        let fields: Vec<String> = parts.iter().map(|(key, part)| format!("{key}: {}", part.source)).collect();
        let paths = parts.iter().flat_map(|(_, part)| part.paths.clone()).collect();
        let lookups = parts.iter().flat_map(|(_, part)| part.lookups.clone()).collect();
        Self {
            source: format!("{{{}}}", fields.join(", ")),
            paths,
            lookups,
            at: Place::default(),
            form: Form::Map(parts),
        }
    }

    /// Its text, if that never varies.
    pub fn literal(&self) -> Option<&str> {
        if let Form::Constant(value) = &self.form { value.as_str() } else { None }
    }

    /// The keys of a template that was written as a map.
    pub fn fields(&self) -> Option<Vec<&str>> {
        if let Form::Map(parts) = &self.form { Some(parts.iter().map(|(key, _)| &**key).collect()) } else { None }
    }

    /// The names that it may read, without fields. A name may come more than once.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().filter_map(|path| path.split('.').next())
    }

    pub fn evaluate(&self, mut lookup: impl FnMut(&str) -> Option<Value>) -> Result<Evaluated<Value>, String> {
        let mut bound: Vec<(Name, Value, AtomicBool)> = Vec::new();
        for name in &self.lookups {
            if bound.iter().all(|(known, ..)| known != name) {
                bound.extend(lookup(name).map(|value| (name.clone(), value, AtomicBool::new(false))));
            }
        }
        let bindings = Arc::new(Bindings(bound));
        let value = self.value(&Value::from_dyn_object(bindings.clone()))?;
        let read = bindings.0.iter().filter(|(.., read)| read.load(Ordering::Relaxed));
        Ok(Evaluated { value, read: read.map(|(name, ..)| name.clone()).collect() })
    }

    fn value(&self, context: &Value) -> Result<Value, String> {
        match &self.form {
            Form::Constant(value) => Ok(value.clone()),
            Form::Text(code) => code.run(context),
            Form::Expression(code) => match code.run(context)? {
                // Printing it tells a missing name, which is an error, from an `if` with no `else`, which is not.
                value if value.is_undefined() => {
                    let printing = format!("{{{{ {} }}}}", inside_braces(&self.source).unwrap_or(&self.source));
                    Code::compile(&printing, false)?.run(context)
                }
                value => value::plain(&value).map_err(|why| format!("{why} in `{}`", self.source)),
            },
            Form::List(parts) => parts.iter().map(|part| part.value(context)).collect(),
            Form::Map(parts) => {
                let fields = parts.iter().map(|(key, part)| Ok((key.as_str(), part.value(context)?)));
                Ok(Value::from_pairs(fields.collect::<Result<Vec<_>, String>>()?))
            }
        }
    }
}

fn inside_braces(source: &str) -> Option<&str> {
    let inner = source.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    let trims_space = inner.starts_with(['-', '+']) || inner.ends_with(['-', '+']);
    (!inner.contains("{{") && !trims_space).then_some(inner)
}
