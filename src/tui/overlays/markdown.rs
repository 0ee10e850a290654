//! Text as styled rows: Markdown, code and JSON, differences, or plain.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::Span;

use crate::tui::Theme;
use crate::tui::paint::{Row, plain, span, wrap, wrap_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    Markdown,
    Code,
    /// Plain, with lines that start with `+`, `-`, `@@` or `==` marked as a difference has them.
    Report,
}

/// `in_fence` says that Markdown starts inside a block of code.
pub fn render(text: &str, form: Form, in_fence: bool, width: usize, theme: &Theme) -> Vec<Row> {
    let looks_like_json = text.starts_with(['{', '[']) && text[1..].trim_start().starts_with(['"', '{', '[']);
    match form {
        Form::Plain => wrap_text(text, width, Style::new()),
        Form::Markdown if in_fence => Markdown::rows(&format!("```\n{text}"), width, theme),
        Form::Markdown if !looks_like_json => Markdown::rows(text, width, theme),
        Form::Markdown | Form::Code => {
            text.lines().flat_map(|line| wrap(&code(line, theme), width, &plain("  "))).collect()
        }
        Form::Report => text.lines().flat_map(|line| wrap(&report(line, theme), width, &plain("  "))).collect(),
    }
}

fn report(line: &str, theme: &Theme) -> Vec<Span<'static>> {
    let side = |text: &str| match text.chars().next() {
        _ if text.starts_with("==") || text.starts_with("---") => span(text, theme.heading),
        Some('+') => span(text, theme.good),
        Some('-') => span(text, theme.bad),
        Some('@') => span(text, theme.muted),
        _ => plain(text),
    };
    line.split_once(" │ ")
        .map_or_else(|| vec![side(line)], |(left, right)| vec![side(left), span(" │ ", theme.border), side(right)])
}

/// Marks strings, keys, numbers and comments, which is most of what helps in any language.
fn code(line: &str, theme: &Theme) -> Vec<Span<'static>> {
    let (mut spans, mut rest) = (Vec::new(), line);
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (length, style) = match first {
            _ if rest.starts_with("// ") || rest.starts_with("# ") => (rest.len(), theme.muted),
            '"' => {
                let mut escaped = false;
                let closes = |c| (c == '"' && !escaped, escaped = c == '\\' && !escaped).0;
                let length = rest[1..].find(closes).map_or(rest.len(), |end| end + 2);
                (length, if rest[length..].starts_with(':') { theme.code } else { theme.string })
            }
            _ if first.is_ascii_digit() || ["true", "false", "null"].contains(&&rest[..word]) => (word, theme.number),
            _ => (word.max(first.len_utf8()), Style::new()),
        };
        spans.push(span(&rest[..length], style));
        rest = &rest[length..];
    }
    spans
}

struct Markdown<'t> {
    theme: &'t Theme,
    width: usize,
    rows: Vec<Row>,
    line: Vec<Span<'static>>,
    styles: Vec<Style>,
    /// The next number of each list that is open, or `None` for bullets.
    lists: Vec<Option<u64>>,
    marker: Option<String>,
    quotes: usize,
    in_code: bool,
    table: Vec<Vec<Row>>,
    link: String,
}

impl Markdown<'_> {
    fn rows(text: &str, width: usize, theme: &Theme) -> Vec<Row> {
        let (rows, line, styles, lists, table) = Default::default();
        let mut out = Markdown {
            theme,
            width,
            rows,
            line,
            styles,
            lists,
            marker: None,
            quotes: 0,
            in_code: false,
            table,
            link: String::new(),
        };
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
            .for_each(|event| out.event(event));
        out.flush();
        while out.rows.pop_if(|row| row.width() == 0).is_some() {}
        out.rows.extend(text.ends_with("\n\n").then(Row::default));
        out.rows
    }

    fn style(&self) -> Style {
        self.styles.iter().fold(Style::new(), |all, style| all.patch(*style))
    }

    fn flush(&mut self) {
        if self.line.is_empty() {
            return;
        }
        let (quote, indent) = ("│ ".repeat(self.quotes.min(6)), "  ".repeat(self.lists.len().min(8)));
        let lead =
            self.marker.take().map_or(indent.clone(), |marker| format!("{}{marker}", &indent[indent.len().min(2)..]));
        self.line.insert(0, span(format!("{quote}{lead}"), self.theme.muted));
        self.rows.extend(wrap(&std::mem::take(&mut self.line), self.width, &span(quote + &indent, self.theme.muted)));
    }

    fn end_block(&mut self) {
        self.flush();
        self.rows.extend(self.lists.is_empty().then(Row::default));
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) if self.in_code => {
                let gutter = span("▏ ", self.theme.border);
                self.rows.extend(text.lines().flat_map(|line| {
                    wrap(&[vec![gutter.clone()], code(line, self.theme)].concat(), self.width, &gutter)
                }));
            }
            Event::Text(text) | Event::InlineHtml(text) => self.line.push(span(text.replace('\n', " "), self.style())),
            Event::Html(text) => self.rows.extend(wrap_text(&text, self.width, self.style())),
            Event::Code(text) => self.line.push(span(&*text, self.theme.code)),
            Event::SoftBreak | Event::HardBreak => self.flush(),
            Event::Rule => self.rows.push(span("─".repeat(self.width.min(40)), self.theme.border).into()),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        let style = match tag {
            Tag::Heading { .. } => self.theme.heading,
            Tag::Strong | Tag::TableHead => self.theme.title,
            Tag::Emphasis => Style::new().italic(),
            Tag::Strikethrough => Style::new().crossed_out(),
            Tag::Link { .. } | Tag::Image { .. } => Style::new().underlined(),
            _ => Style::new(),
        };
        self.styles.push(style);
        match tag {
            Tag::List(first) => {
                self.flush();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self
                    .lists
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|next| std::mem::replace(next, next.saturating_add(1)));
                self.marker = Some(number.map_or("• ".to_owned(), |number| format!("{number}. ")));
            }
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::CodeBlock(_) => {
                self.flush();
                self.in_code = true;
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.link = dest_url.to_string(),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                self.in_code = false;
                self.end_block();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.end_block();
            }
            TagEnd::Item => self.flush(),
            TagEnd::BlockQuote(_) => self.quotes = self.quotes.saturating_sub(1),
            TagEnd::Link | TagEnd::Image if self.line.last().is_none_or(|text| text.content != self.link) => {
                self.line.push(span(format!(" ({})", self.link), self.theme.muted));
            }
            TagEnd::TableCell => {
                self.table.last_mut().into_iter().for_each(|row| row.push(std::mem::take(&mut self.line).into()))
            }
            TagEnd::Table => self.end_table(),
            _ => {}
        }
    }

    fn end_table(&mut self) {
        let table = std::mem::take(&mut self.table);
        let column_width =
            |column: usize| table.iter().filter_map(|row| row.get(column)).map(Row::width).max().unwrap_or(0);
        let widths: Vec<usize> = (0..table.first().map_or(0, Vec::len)).map(column_width).collect();
        let fits = widths.iter().map(|width| width + 3).sum::<usize>() <= self.width + 3;
        for row in &table {
            for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
                self.line
                    .extend((column > 0).then(|| span(" │ ", self.theme.border)).into_iter().chain(cell.spans.clone()));
                self.line.push(plain(" ".repeat(if fits { width - cell.width() } else { 0 })));
            }
            self.flush();
        }
        self.end_block();
    }
}
