//! Writes one value back into a swarm file, leaving every other byte as it was.

use super::yaml::{Node, Reader, Yaml};

/// The map in a swarm file that a value belongs to.
#[derive(Clone, Copy, Debug)]
pub enum Owner<'a> {
    File,
    Agent(&'a str),
    Step(&'a str),
}

/// `source` with the value at `keys` under `owner` replaced or added. A number goes in bare, and text in quotes.
pub fn set(source: &str, owner: Owner, keys: &[&str], value: &serde_json::Value) -> Result<String, String> {
    let root = Reader::new("", source).parse().ok_or("the file no longer reads as YAML")?;
    let edited = splice(source, find(&root, owner).ok_or("it is no longer in the file")?, keys, value);
    // YAML has too many forms to trust an edit of its text unread: nothing but this one value may have changed.
    let mut wanted = root.to_json();
    let slot = locate(&root, owner).and_then(|pointer| wanted.pointer_mut(&pointer));
    if let Some(slot) = slot {
        *keys.iter().fold(slot, |map, key| &mut map[key]) = value.clone();
    }
    let right = |text: &String| Reader::new("", text).parse().is_some_and(|root| root.to_json() == wanted);
    edited
        .into_iter()
        .find(right)
        .ok_or_else(|| "an anchor shares its text with another place; edit that by hand".to_owned())
}

fn find<'n>(root: &'n Node, owner: Owner) -> Option<&'n Node> {
    locate(root, owner)?.split('/').skip(1).try_fold(root, |node, part| match &node.yaml {
        Yaml::List(items) => items.get(part.parse::<usize>().ok()?),
        _ => node.get(part),
    })
}

/// The JSON pointer of an owner.
fn locate(node: &Node, owner: Owner) -> Option<String> {
    match owner {
        Owner::File => Some(String::new()),
        Owner::Agent(name) => Some(format!("/agents/{name}")),
        Owner::Step(id) if node.get("id").and_then(Node::as_str) == Some(id) => Some(String::new()),
        Owner::Step(_) => ["steps", "parallel"].iter().find_map(|key| {
            let Yaml::List(steps) = &node.get(key)?.yaml else { return None };
            steps.iter().enumerate().find_map(|(index, step)| Some(format!("/{key}/{index}{}", locate(step, owner)?)))
        }),
    }
}

/// Ways to make the edit, best first.
fn splice(source: &str, map: &Node, keys: &[&str], value: &serde_json::Value) -> Vec<String> {
    let Some((key, deeper)) = keys.split_first() else { return Vec::new() };
    let replace = |start: usize, end: usize, text: &str| format!("{}{text}{}", &source[..start], &source[end..]);
    let column = |offset: usize| source[..offset].chars().rev().take_while(|c| *c != '\n').count();
    let nested = deeper.iter().rev().fold(value.to_string(), |inner, key| format!("{{ {key}: {inner} }}"));
    match (map.entry(key).filter(|(name, _)| !name.borrowed), &map.yaml) {
        (Some((_, inner)), _) if !deeper.is_empty() => splice(source, inner, deeper, value),
        (Some((name, old)), _) => {
            let Some(colon) = source[name.bytes.end..].find(':') else { return Vec::new() };
            let start = name.bytes.end + colon + 1;
            let alias_length = || source[start..].find([',', '}', '\n']).unwrap_or(source.len() - start);
            let end = if old.borrowed { start + alias_length() } else { old.bytes.end.max(start) };
            let end = start + source[start..end].trim_end().len();
            let forms = block(value, column(name.bytes.start) + 2).into_iter().chain([nested]);
            forms.map(|form| replace(start, end, &format!(" {form}"))).collect()
        }
        (None, Yaml::Map(_)) if source[map.bytes.start..].starts_with('{') => {
            let inside = map.bytes.start + 1;
            let comma = if source[inside..].trim_start().starts_with('}') { " " } else { "," };
            vec![replace(inside, inside, &format!(" {key}: {nested}{comma}"))]
        }
        (None, Yaml::Map(entries)) => {
            let own = entries.iter().rev().filter(|(name, _)| !name.borrowed).map(|(name, _)| name.bytes.start);
            let starts = own.chain([map.bytes.start]).take(2);
            starts.map(|at| replace(at, at, &format!("{key}: {nested}\n{}", " ".repeat(column(at))))).collect()
        }
        // An empty value is placed on its key's colon, and a written `null` on itself.
        (None, _) => {
            let (start, end) = (map.bytes.start, map.bytes.end);
            let (start, end) = if source[start..].starts_with(':') { (start + 1, start + 1) } else { (start, end) };
            vec![replace(start, end, &format!(" {{ {key}: {nested} }}"))]
        }
    }
}

/// Text of several lines as a block, which reads better than a quoted string.
fn block(value: &serde_json::Value, indent: usize) -> Option<String> {
    let text = value.as_str().filter(|text| text.contains('\n'))?;
    let line = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("\n{}{line}", " ".repeat(indent)) };
    Some(format!("|{}{}", if text.ends_with('\n') { "" } else { "-" }, text.lines().map(line).collect::<String>()))
}
