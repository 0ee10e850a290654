//! Reading, checking, evaluating and rewriting swarm files.

use serde_json::json;

use super::rewrite::{self, Owner};
use super::{Shape, Sources, Template, value};

fn report(text: &str) -> String {
    let sources = Sources::single(text);
    sources.report(sources.check().1, "".as_ref())
}

fn render(source: &str) -> Result<String, String> {
    let board = json!({ "list": ["a", "b", "b", "a", true], "map": { "n": null }, "text": "{{ 1 }} 绿茶" });
    let result = Template::text(source)?.evaluate(|name| board.get(name).map(value::from_json))?;
    Ok(value::printed(&result.value).into_owned())
}

#[test]
fn every_mistake_is_reported_at_once_with_its_line() {
    let said = report(
        "agents: { writer: {} }\nsteps:\n- id: draft\n  agent: writter\n  prompt: |\n    The drafts:\n    {{ drafts }}\n  next: drat\n- { id: b, valu: 1 }\n",
    );
    for (line, named) in [(":4:", "`writer`"), (":7:", "`draft`"), (":8:", "`draft`"), (":9:", "`value`")] {
        assert!(said.split("error: ").any(|one| one.contains(line) && one.contains(named)), "{line} in {said}");
    }
}

#[test]
fn a_slip_of_typing_is_named() {
    let cases = [
        ("steps:\n\t- id: a\n", "tab"),
        ("name：a\nsteps: []\n", "full-width colon"),
        ("steps:\n- id: a\n  value：1\n", "full-width colon"),
        ("steps:\n- id: a\n  ask: {{ x }}\n", "in quotes"),
        ("steps:\n- id: a\n  ask: {{ x }} now\n", "in quotes"),
        ("steps:\n- id: a\n  ask: “Why?”\n", "curly quotes"),
        ("steps:\n- { id: a, ask: One, or two }\n", "a comma ends a value"),
        ("steps:\n- id: a\n  ask: Fix issue #12 now\n", "starts a comment"),
        ("steps:\n- id: a\n  ask: Note: this\n", "in quotes"),
        ("steps:\n- id: a\n  ask: q\n  choices: [好，坏]\n", "full-width comma"),
        ("steps: [{ id: a, value: 1 | majorty }]", "`majority`"),
        ("steps: [{ id: a, steps: [{ id: b, value: 1 }] }, { id: c, value: b }]", "out of sight"),
        ("steps: [{ id: a, value: 1 }, { id: b, steps: [{ id: c, value: 1, save: a }] }]", "outer flow"),
        ("steps: [{ id: a, swarm: swarm.yaml }]", "include itself"),
        (
            "steps: [{ id: a, parallel: [{ id: b, value: 1, after: [c] }, { id: c, value: 1, after: [b] }] }]",
            "wait for each other",
        ),
    ];
    for (text, named) in cases {
        assert!(report(text).contains(named), "{text}: {}", report(text));
    }
}

#[test]
fn templates_print_json_and_expand_nothing_twice() {
    let cases = [
        ("{{ text }} {x} {{ map }} {{ list[4] }}", r#"{{ 1 }} 绿茶 {x} {"n":null} true"#),
        ("{{ list | tally }} {{ list | majority }} {{ list | join('') }}", r#"{"a":2,"b":2,"true":1} a abbatrue"#),
        ("{{ [[1], [[2]]] | flatten }}{{ text | matches('茶$') }}{{ 'x' if false }}", "[1,2]true"),
        ("{{ gone | default('none') }} {{ map.gone is defined }}", "none false"),
    ];
    for (source, expected) in cases {
        assert_eq!(render(source).as_deref(), Ok(expected));
    }
}

#[test]
fn a_sliced_or_reassigned_name_is_still_read() {
    assert_eq!(render("{{ text[8:] }}").as_deref(), Ok("绿茶"));
    assert_eq!(render("{% set text = text[8:] %}{{ text }}").as_deref(), Ok("绿茶"));
}

#[test]
fn what_is_missing_is_named_and_never_empty() {
    for filter in ["selectattr('gone', 'eq', false)", "rejectattr('gone')", "sort(attribute='gone')", "groupby('gone')"]
    {
        assert!(render(&format!("{{{{ [map] | {filter} }}}}")).unwrap_err().contains("no field `gone`"), "{filter}");
    }
    assert!(
        render("{{ map.gone is none }}").is_err()
            && render("{{ [map] | selectattr('gone', 'defined') | sort }}").is_ok()
    );
    for source in ["{{ map.gone }}", "a {{ map.gone }}", "{% if map.gone %}{% endif %}", "{{ [map.gone] }}"] {
        assert!(render(source).unwrap_err().contains("map.gone"), "{source}: {:?}", render(source));
    }
    assert!(
        render("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}")
            .unwrap_err()
            .contains("limit")
    );
}

#[test]
fn chunks_lose_nothing() {
    let text = format!("{}\n\n{}\n\nend", "word ".repeat(100), "茶".repeat(300));
    let pieces = super::filters::chunks(&text, 50);
    assert!(pieces.concat() == text && pieces.iter().all(|piece| crate::text::tokens(piece) <= 51));
    assert_eq!(super::filters::chunks("abcdef\n\n\n", 2), ["abcdef\n\n\n"]);
}

#[test]
fn a_reply_with_two_values_or_a_broken_one_does_not_fit() {
    let shape = Shape::short(&json!({ "passed": "boolean" })).unwrap();
    assert_eq!(shape.find("```json\n{\"passed\": \"False\"}\n```"), Ok(json!({ "passed": false })));
    assert!(shape.find(r#"{"passed": true} or {"passed": false}"#).unwrap_err().contains("two different"));
    assert!(shape.find(r#"{"passed": false, oops, "earlier": {"passed": true}}"#).is_err());
    assert_eq!(Shape::short(&json!("yes|no")).unwrap().find(" no\n"), Ok(json!("no")));
}

#[test]
fn a_rewrite_changes_one_value_in_any_layout() {
    let source = "agents:\n  a: { system: old }  # kept\n  b:\n    system: |\n      two\n      lines\n\n    # about c\n  c:\nsteps:\n  - id: s\n    agent: a\n    prompt: 'x' # why\n";
    let set = |owner, keys: &[&str], value| rewrite::set(source, owner, keys, &value).unwrap();
    assert_eq!(
        set(Owner::Agent("a"), &["system"], json!("new, 新\nline")),
        source.replace("old", r#""new, 新\nline""#)
    );
    assert_eq!(
        set(Owner::Agent("b"), &["system"], json!("one\nmore\n")),
        source.replace("two\n      lines", "one\n      more")
    );
    assert_eq!(
        set(Owner::Agent("b"), &["system"], json!("short")),
        source.replace("|\n      two\n      lines", "\"short\"")
    );
    assert_eq!(set(Owner::Agent("c"), &["model"], json!("x/y")), source.replace("  c:", "  c: { model: \"x/y\" }"));
    assert_eq!(set(Owner::Step("s"), &["prompt"], json!("y")), source.replace("'x'", "\"y\""));
    assert_eq!(
        set(Owner::File, &["limits", "cost"], json!(2)),
        source.replace("steps:", "limits: { cost: 2 }\nsteps:")
    );
    let shared = "agents:\n  a: &base { system: old }\n  b: *base\n";
    assert!(rewrite::set(shared, Owner::Agent("a"), &["system"], &json!("new")).unwrap_err().contains("anchor"));
}

#[test]
fn a_template_that_would_fill_the_memory_is_refused() {
    let doubling = "{% set n = namespace(s=[1]) %}{% for _ in range(60) %}{% set n.s = n.s + n.s %}{% endfor %}";
    let shared =
        ["| tojson", "| pprint", "~ text", "| string"].map(|rest| format!("{{{{ (['x' * 1000000] * 5000) {rest} }}}}"));
    let others = [
        doubling.to_owned(),
        format!("{{{{ 1{} }}}}", "+1".repeat(5000)),
        "{{ ([list] * 4000000) | flatten }}".to_owned(),
    ];
    for source in shared.iter().chain(&others) {
        assert!(render(source).unwrap_err().contains("limit"), "{source}");
    }
    assert_eq!(
        render("{{ list[:1] + [2] }} {{ 'v=' ~ map }} {{ list | length + 0.5 }}").unwrap(),
        r#"["a",2] v={"n":null} 5.5"#
    );
}

#[test]
fn a_default_that_is_text_stays_as_it_was_typed() {
    let inputs = "inputs: { a: { default: 02134 }, b: { default: 1.10, type: string }, c: { default: 1.5 } }\nsteps: [{ id: s, value: 1 }]";
    let swarm = Sources::single(inputs).parse().0;
    let defaults: Vec<_> = swarm.files[0].inputs.values().map(|input| input.default.clone()).collect();
    assert_eq!(json!(defaults), json!(["02134", "1.10", 1.5]));
}

#[test]
fn json_is_found_after_a_list_that_never_closes() {
    let shape = Shape::short(&json!({ "a": "string" })).unwrap();
    assert_eq!(shape.find(&format!("{}so {{\"a\": \"b\"}}", "[1,\n".repeat(100))), Ok(json!({ "a": "b" })));
}

#[test]
fn a_small_map_behaves_as_the_engines_own() {
    let json = serde_json::json!([{ "b": 2, "a": [1.5, null], "中": { "c": true } }, { "b": -1, "a": [] }, {}]);
    let (ours, theirs) = (super::value::from_json(&json), super::Value::from(minijinja::value::Serde(&json)));
    for source in [
        "x",
        "x == y",
        "x[0] in y",
        "x[0] < y[1]",
        "(x + y) | unique | list",
        "(x + y) | sort",
        "(x + y) | tally",
        "(y + x) | majority",
        "x[0] | items | list",
        "x[0] | dictsort",
        "x[0] | reverse | list",
        "x[0] | first",
        "x[0] | list",
        "x | map('length') | list",
        "x | select | list",
        "'b' in x[0]",
        "1 in x[0]",
        "x[0][1] is defined",
        "x[0].nothing",
        "x[0] is mapping",
        "x[0] | string",
        "x[0] | pprint",
        "x | tojson",
        "dict(x[0], z=1)",
        "x[:2] | groupby('b') | list",
        "x[:2] | sort(attribute='b')",
        "x[0] | chain(y[1])",
        "x[0]['中'].c",
    ] {
        let template = super::Template::expression(source).unwrap();
        let with = |x: &super::Value| {
            let result = template.evaluate(|name| {
                [("x", x), ("y", &theirs)].iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).clone())
            });
            result.map(|result| super::value::printed(&result.value).into_owned())
        };
        assert_eq!(with(&ours), with(&theirs), "{source}");
        assert!(with(&ours).is_ok() || source.ends_with("nothing"), "{source}: {:?}", with(&ours));
    }
}
