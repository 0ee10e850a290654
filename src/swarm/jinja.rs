//! minijinja as swarm files have it: strict about what is missing, printing JSON, and bounded in time and memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions, Token, get_compiled_template};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

use super::value::{self, printed};
use crate::text::{self, Name};

/// The compiler recurses once for each link of a chain such as `a + b + c`.
const LONGEST_CHAIN: usize = 1000;

/// Bounds one evaluation to a few million operations, or 256 MiB of data.
const FUEL: u64 = 4_000_000;

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    env.set_undefined_behavior(UndefinedBehavior::Strict);
    env.set_auto_escape_callback(|_| AutoEscape::None);
    env.set_fuel(Some(FUEL));
    // Only in this mode does an error name the value that was undefined.
    env.set_debug(true);
    env.set_syntax(syntax());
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

fn syntax() -> SyntaxConfig {
    SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default()
}

self_cell::self_cell!(
    /// A compiled template or expression.
    pub(super) struct Code {
        owner: String,
        #[covariant]
        dependent: Instructions,
    }
);

impl std::fmt::Debug for Code {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.borrow_owner())
    }
}

impl Code {
    pub fn compile(source: &str, is_expression: bool) -> Result<Self, String> {
        Self::try_new(source.to_owned(), |source| {
            let mut generator = CodeGenerator::new("", source);
            match is_expression {
                true => generator.compile_expr(&machinery::parse_expr(source)?),
                false => generator.compile_stmt(&machinery::parse(source, "", syntax())?),
            }
            let mut code = generator.finish().0;
            // Jinja's own `+` and `~` can make more than its fuel counts, so filters of the same names take their place.
            for index in 0.. {
                match code.get_mut(index) {
                    Some(add @ Instruction::Add) => *add = Instruction::ApplyFilter("+", Some(2), !0),
                    Some(join @ Instruction::StringConcat) => *join = Instruction::ApplyFilter("~", Some(2), !0),
                    Some(_) => {}
                    None => break,
                }
            }
            Ok(code)
        })
        .map_err(|error| reason(&error))
    }

    /// An expression's value, or a template's text.
    pub fn run(&self, context: &Value) -> Result<Value, String> {
        let (mut text, blocks) = (String::new(), BTreeMap::new());
        let out = &mut machinery::make_string_output(&mut text);
        let ran = machinery::eval(&JINJA, self.borrow_dependent(), context.clone(), &blocks, out, AutoEscape::None);
        Ok(ran.map_err(|error| reason(&error))?.0.unwrap_or_else(|| text.into()))
    }
}

fn refuse_long_chains(source: &str) -> Result<(), String> {
    // The length of the chain at each depth of brackets.
    let mut chains = vec![0];
    let tokens = machinery::tokenize(source, false, syntax()).take_while(|_| source.len() > LONGEST_CHAIN);
    for (token, _) in tokens.map_while(Result::ok) {
        match (token, chains.last_mut()) {
            (Token::VariableStart | Token::BlockStart, _) => chains = vec![0],
            (Token::ParenOpen | Token::BracketOpen | Token::BraceOpen, _) => chains.push(1),
            (Token::ParenClose | Token::BracketClose | Token::BraceClose, _) => {
                chains.pop();
                chains.last_mut().into_iter().for_each(|length| *length += 1);
            }
            (Token::Comma, Some(length)) => *length = 1,
            (_, Some(length)) => *length += 1,
            (_, None) => {}
        }
        if chains.iter().sum::<usize>() > LONGEST_CHAIN {
            return Err(format!("an expression is over the limit of {LONGEST_CHAIN} words and signs in a row"));
        }
    }
    Ok(())
}

/// The paths that a template reads from outside, and every name that it looks up.
///
/// The names come from the compiled code, because minijinja's own list leaves out some, such as a sliced one.
pub(super) fn names_in(source: String) -> Result<(Vec<String>, Vec<Name>), String> {
    refuse_long_chains(&source)?;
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
    Ok((from_outside.map(|path| path.join(".")).collect(), lookups.into_iter().collect()))
}

/// Whether Jinja itself provides `name`, as it does `range`.
pub fn is_built_in(name: &str) -> bool {
    JINJA.globals().any(|(global, _)| global == name)
}

fn reason(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => {
            format!("the template passed its limit of {FUEL} operations, or of the data that it may make")
        }
        (ErrorKind::UndefinedError, Some(detail)) => detail.to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => {
            let place = error.range().zip(error.template_source()).and_then(|(range, source)| source.get(range));
            place.map_or_else(|| kind.to_string(), |place| format!("{kind} in `{place}`"))
        }
    }
}
