//! Templates and expressions, compiled once. Evaluating one also tells which names it really read.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use minijinja::machinery::{Instruction, get_compiled_template};
use minijinja::value::Object;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Expression, UndefinedBehavior, Value};

use super::value::{self, printed};
use super::yaml::Place;
use crate::text::{self, Name};

/// Bounds one evaluation to a few million operations, or 256 MiB of data.
const FUEL: u64 = 4_000_000;

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    env.set_undefined_behavior(UndefinedBehavior::Strict);
    env.set_auto_escape_callback(|_| AutoEscape::None);
    env.set_fuel(Some(FUEL));
    // Only in this mode does an error name the value that was undefined.
    env.set_debug(true);
    env.set_syntax(minijinja::syntax::SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default());
    env.set_formatter(|out, state, value| {
        // An inline `if` with no `else` gives the one undefined value that prints, as nothing.
        if value.is_undefined() {
            return minijinja::escape_formatter(out, state, value);
        }
        let data = value::plain(value).map_err(|why| Error::new(ErrorKind::InvalidOperation, why))?;
        let text = printed(&data);
        state.consume_fuel(text.len() as u64 / 64)?;
        Ok(out.write_str(&text)?)
    });
    super::filters::install(&mut env);
    env
});

const FILTERS: &str = "abs attr batch bool capitalize chain chunks count default dictsort escape first flatten float \
    format groupby indent int items join last length lines list lower majority map matches max min reject rejectattr \
    replace reverse round select selectattr slice sort split string sum tally title tojson tokens trim unique upper zip";

#[derive(Debug)]
enum Form {
    Constant(Value),
    Text(Box<Environment<'static>>),
    Expression(Expression<'static, 'static>),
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
        let (env, paths, lookups) = compile(source.to_owned())?;
        let lone = inside_braces(source).and_then(|inner| JINJA.compile_expression_owned(inner.to_owned()).ok());
        let form = lone.map_or_else(|| Form::Text(Box::new(env)), Form::Expression);
        Ok(Self { source: source.to_owned(), paths, lookups, at: Place::default(), form })
    }

    /// Compiles an expression, with or without `{{ }}` around it.
    pub fn expression(source: &str) -> Result<Self, String> {
        let bare = inside_braces(source).unwrap_or(source).trim();
        let explain = |why: String| match crate::files::lookalike(bare) {
            Some(hint) => format!("{why}; {hint}"),
            None if bare.contains("{{") => format!("{why}; this is an expression, so write names without `{{{{ }}}}`"),
            None => why,
        };
        let (_, paths, lookups) = compile(format!("{{{{ {bare} }}}}")).map_err(explain)?;
        let compiled = JINJA.compile_expression_owned(bare.to_owned()).map_err(|error| explain(reason(&error)))?;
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
            Form::Text(env) => {
                let text = env.get_template("").and_then(|template| template.render(context));
                text.map(Value::from).map_err(|error| reason(&error))
            }
            Form::Expression(expression) => match expression.eval(context).map_err(|error| reason(&error))? {
                // Printing it tells a missing name, which is an error, from an `if` with no `else`, which is not.
                value if value.is_undefined() => {
                    let printing = format!("{{{{ {} }}}}", inside_braces(&self.source).unwrap_or(&self.source));
                    JINJA.render_str(&printing, context).map(Value::from).map_err(|error| reason(&error))
                }
                value => value::plain(&value).map_err(|why| format!("{why} in `{}`", self.source)),
            },
            Form::List(parts) => parts.iter().map(|part| part.value(context)).collect(),
            Form::Map(parts) => {
                let fields = parts.iter().map(|(key, part)| Ok((key.clone(), part.value(context)?)));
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

/// The compiled template, the paths that it reads from outside, and every name that it looks up.
///
/// The names come from the compiled code, because minijinja's own list leaves out some, such as a sliced one.
fn compile(source: String) -> Result<(Environment<'static>, Vec<String>, Vec<Name>), String> {
    let mut env = JINJA.clone();
    env.add_template_owned("", source).map_err(|error| reason(&error))?;
    let template = env.get_template("").map_err(|error| reason(&error))?;
    let compiled = &get_compiled_template(&template).instructions;
    let code: Vec<&Instruction> = (0..).map_while(|index| compiled.get(index)).collect();
    let (mut probe, mut own, mut paths) =
        (JINJA.empty_state(), vec!["loop", "caller", "varargs", "kwargs"], BTreeSet::new());
    for (index, instruction) in code.iter().enumerate() {
        match instruction {
            Instruction::ApplyFilter(name, ..)
                if probe.apply_filter(name, &[]).is_err_and(|error| error.kind() == ErrorKind::UnknownFilter) =>
            {
                return Err(text::unknown("filter", name, FILTERS.split_whitespace()));
            }
            Instruction::PerformTest(name, ..)
                if probe.perform_test(name, &[]).is_err_and(|error| error.kind() == ErrorKind::UnknownTest) =>
            {
                return Err(text::unknown("test", name, ["defined", "undefined", "none", "string", "number"]));
            }
            Instruction::StoreLocal(name) => own.push(name),
            Instruction::Lookup(name) | Instruction::CallFunction(name, _) => {
                let fields = code[index + 1..]
                    .iter()
                    .map_while(|next| if let Instruction::GetAttr(field) = next { Some(*field) } else { None });
                paths.insert([*name].into_iter().chain(fields).collect::<Vec<_>>());
            }
            _ => {}
        }
    }
    let (lookups, undeclared): (BTreeSet<Name>, _) =
        (paths.iter().map(|path| path[0].into()).collect(), template.undeclared_variables(false));
    let from_outside = paths.iter().filter(|path| !own.contains(&path[0]) || undeclared.contains(path[0]));
    Ok((env.clone(), from_outside.map(|path| path.join(".")).collect(), lookups.into_iter().collect()))
}

/// Whether Jinja itself provides `name`, as it does `range`.
pub fn is_built_in(name: &str) -> bool {
    JINJA.globals().any(|(global, _)| global == name)
}

fn reason(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("the template passed its limit of {FUEL} operations"),
        (ErrorKind::UndefinedError, Some(detail)) => detail.to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => {
            let place = error.range().zip(error.template_source()).and_then(|(range, source)| source.get(range));
            place.map_or_else(|| kind.to_string(), |place| format!("{kind} in `{place}`"))
        }
    }
}
