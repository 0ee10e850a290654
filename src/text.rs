//! Small helpers for text that people read: making it inert, shortening it, measuring it and suggesting names.

use std::borrow::Cow;

/// The name of a step, an agent, a key or a model. Cheap to copy, and one word wide, as a run keeps several for each call.
pub type Name = arcstr::ArcStr;

fn acts_on_a_terminal(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && c != '\n' && c != '\t')
}

/// Replaces whatever a terminal would obey with a visible mark. Line ends and tabs stay.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_a_terminal) {
        return Cow::Borrowed(text);
    }
    let mark = |c| match c {
        '\u{1b}' => '␛',
        c if acts_on_a_terminal(c) => '\u{fffd}',
        c => c,
    };
    Cow::Owned(text.replace("\r\n", "\n").chars().map(mark).collect())
}

/// JSON that means the same, with whatever a terminal would obey written as an escape.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    if !json.contains(acts_on_a_terminal) {
        return json.into();
    }
    let parts = json.split_inclusive(acts_on_a_terminal).map(|part| {
        match part.chars().next_back().filter(|c| acts_on_a_terminal(*c)) {
            Some(c) => Cow::Owned(format!("{}\\u{:04x}", &part[..part.len() - c.len_utf8()], c as u32)),
            None => Cow::Borrowed(part),
        }
    });
    Cow::Owned(parts.collect())
}

/// The start of `text` on one line, at most `chars` characters long.
pub fn clip(text: &str, chars: usize) -> String {
    let words = text.trim_start().chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    let mut previous = ' ';
    let mut single_spaced = words.filter(|&c| std::mem::replace(&mut previous, c) != ' ' || c != ' ');
    let mut line: String = single_spaced.by_ref().take(chars).collect();
    if single_spaced.next().is_some() {
        line.pop();
        line.push('…');
    }
    line.truncate(line.trim_end().len());
    line
}

/// An estimate of tokens: one for four ASCII characters, and one for each Chinese character.
pub fn tokens(text: &str) -> u64 {
    let wide = text.bytes().filter(|byte| !byte.is_ascii()).count();
    ((text.len() - wide).div_ceil(4) + wide.div_ceil(3)) as u64
}

/// The candidate that `name` is most likely a slip for.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let name = clip(name, 64).to_lowercase();
    let likeness = |other: &S| strsim::normalized_damerau_levenshtein(&name, &other.as_ref().to_lowercase());
    let scored = candidates.into_iter().map(|other| (likeness(&other), other));
    scored.filter(|(score, _)| *score >= 0.5).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, other)| other)
}

/// The first dozen names, joined by commas.
pub fn listing<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(12).map(|name| name.as_ref().to_owned()).collect();
    let more = match names.size_hint() {
        // Counting would work out every name.
        (least, Some(most)) if least == most => least,
        _ => names.count(),
    };
    match more {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Says that `name` fits several things, and how to name each.
pub fn ambiguous(name: &str, candidates: impl IntoIterator<Item = String>) -> String {
    format!("`{name}` could mean several things: {}", listing(candidates))
}

/// Says that there is no `what` called `name`, and what there is.
pub fn unknown<S: AsRef<str>>(what: &str, name: &str, candidates: impl IntoIterator<Item = S>) -> String {
    let candidates: Vec<S> = candidates.into_iter().collect();
    let name = clip(name, 80);
    match nearest(&name, &candidates) {
        Some(near) => format!("there is no {what} `{name}`; did you mean `{}`?", near.as_ref()),
        None if candidates.is_empty() => format!("there is no {what} `{name}`"),
        None => format!("there is no {what} `{name}`; choose from {}", listing(&candidates)),
    }
}

/// `1 call`, `2 calls`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A length of time as `850ms`, `8.1s`, `3m05s` or `2h10m`.
pub fn span(ms: u64) -> String {
    match ms {
        ..1_000 => format!("{ms}ms"),
        1_000..60_000 => format!("{:.1}s", ms as f64 / 1000.0),
        60_000..3_600_000 => format!("{}m{:02}s", ms / 60_000, ms / 1000 % 60),
        _ => format!("{}h{:02}m", ms / 3_600_000, ms / 60_000 % 60),
    }
}

/// A time since the start of a run, as `01:42`.
pub fn clock(ms: u64) -> String {
    let seconds = ms / 1000;
    match seconds / 3600 {
        0 => format!("{:02}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    }
}

/// A count as `950`, `41.3k` or `2.1M`.
pub fn quantity(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Dollars, with enough places that a small sum does not read as nothing.
pub fn dollars(usd: f64) -> String {
    match usd {
        usd if usd > 0.0 && usd < 0.000_05 => "<$0.0001".to_owned(),
        usd if usd > 0.0 && usd < 0.1 => format!("${usd:.4}"),
        usd => format!("${usd:.2}"),
    }
}

/// The changed lines of two texts, with a little context, as a unified diff.
pub fn difference(old: &str, new: &str) -> String {
    let (old, new) = (format!("{}\n", old.trim_end_matches('\n')), format!("{}\n", new.trim_end_matches('\n')));
    let patience = std::time::Duration::from_millis(200);
    similar::TextDiff::configure().timeout(patience).diff_lines(&old, &new).unified_diff().context_radius(2).to_string()
}

/// A request body as one line for each line of each text in it, so that it can be read and compared.
pub fn outline(body: &str) -> String {
    use serde_json::Value as Json;
    fn write(json: &Json, indent: &str, out: &mut String) {
        let fields: Vec<(String, &Json)> = match json {
            Json::Object(fields) => fields.iter().map(|(key, part)| (format!("{key}:"), part)).collect(),
            Json::Array(items) => items.iter().map(|item| ("-".to_owned(), item)).collect(),
            Json::String(text) => return text.lines().for_each(|line| out.extend([indent, line, "\n"])),
            other => return out.extend([indent, &other.to_string(), "\n"]),
        };
        for (label, part) in fields {
            match part {
                Json::String(text) if !text.contains('\n') => out.extend([indent, &label, " ", text, "\n"]),
                Json::Null | Json::Bool(_) | Json::Number(_) => {
                    out.extend([indent, &label, " ", &part.to_string(), "\n"])
                }
                _ => {
                    out.extend([indent, &label, "\n"]);
                    write(part, &format!("{indent}  "), out);
                }
            }
        }
    }
    let mut out = String::new();
    write(&serde_json::from_str(body).unwrap_or_else(|_| body.into()), "", &mut out);
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_become_marks() {
        assert_eq!(inert("a\x1b[2J\r\nb\u{9b}\u{202e}\tc"), "a␛[2J\nb\u{fffd}\u{fffd}\tc");
    }

    #[test]
    fn clipping_keeps_one_line() {
        assert_eq!(clip("  one\n\ntwo  three", 40), "one two three");
        assert_eq!(clip("绿茶与红茶", 3), "绿茶…");
    }

    #[test]
    fn a_slip_is_matched_and_a_stranger_is_not() {
        assert_eq!(nearest("writter", ["reviewer", "writer"]), Some("writer"));
        assert_eq!(nearest("zebra", ["reviewer", "writer"]), None);
    }
}
