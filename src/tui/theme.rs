//! Themes: TOML files that give each role a style. No other code names a colour.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use toml::Spanned;

use crate::config::{self, Environment};
use crate::files::{self, THEMES};
use crate::text;

/// What the terminal can show.
#[derive(Clone, Copy, Debug, Default)]
pub struct Looks {
    pub no_colour: bool,
    pub true_colour: bool,
    pub sixteen_colours: bool,
    pub light: bool,
    pub ascii: bool,
}

impl Looks {
    pub fn of(env: &Environment) -> Self {
        let variable = |name: &str| {
            env.inherited()
                .find(|(known, value)| *known == name && !value.is_empty())
                .map(|(_, value)| value.to_lowercase())
        };
        let term = variable("TERM").unwrap_or_default();
        let true_colour =
            variable("COLORTERM").is_some_and(|kind| kind == "truecolor" || kind == "24bit") || term.contains("direct");
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
        Self {
            no_colour: variable("NO_COLOR").is_some() || term == "dumb" || term.starts_with("vt"),
            true_colour,
            sixteen_colours: !true_colour && !term.contains("256"),
            light: variable("COLORFGBG").is_some_and(|pair| pair.ends_with(";15") || pair.ends_with(";7")),
            ascii: term == "linux" || term.starts_with("vt") || locale.is_some_and(|locale| !locale.contains("utf")),
        }
    }

    pub fn theme_name(self, chosen: Option<&str>) -> String {
        let usual = if self.sixteen_colours {
            "terminal"
        } else if self.light {
            "light"
        } else {
            "dark"
        };
        if self.no_colour { "mono" } else { chosen.unwrap_or(usual) }.to_owned()
    }

    /// The nearest colour that the terminal has.
    fn reduce(self, colour: Color) -> Color {
        let Color::Rgb(red, green, blue) = colour else { return colour };
        let channels = [red, green, blue];
        let (low, high) = (red.min(green).min(blue), red.max(green).max(blue));
        if self.true_colour {
            colour
        } else if self.sixteen_colours {
            let is_on = |channel: u8| if high - low < 40 { high > 110 } else { channel > low + (high - low) / 2 };
            let basic = [
                Color::Black,
                Color::Red,
                Color::Green,
                Color::Yellow,
                Color::Blue,
                Color::Magenta,
                Color::Cyan,
                Color::Gray,
            ];
            basic[channels.iter().rev().fold(0, |bits, channel| bits * 2 + usize::from(is_on(*channel)))]
        } else if high - low < 36 && (6..245).contains(&high) {
            Color::Indexed(
                232 + ((channels.map(u16::from).iter().sum::<u16>() / 3).saturating_sub(3) / 10).min(23) as u8,
            )
        } else {
            let [red, green, blue] = channels.map(|channel| if channel < 48 { 0 } else { (channel.max(75) - 35) / 40 });
            Color::Indexed(16 + 36 * red + 6 * green + blue)
        }
    }
}

macro_rules! roles {
    ($($role:ident)*) => {
        #[derive(Clone, Debug, Default)]
        pub struct Theme {
            pub name: String,
            pub looks: Looks,
            $(pub $role: Style,)*
            agents: Vec<Style>,
        }

        const ROLES: &[&str] = &[$(stringify!($role),)* "agents"];

        impl Theme {
            fn role(&mut self, name: &str) -> Option<&mut Style> {
                match name {
                    $(stringify!($role) => Some(&mut self.$role),)*
                    _ => None,
                }
            }
        }
    };
}

roles!(base muted border focus title selected bar key good warn bad busy tool thinking heading code string number found);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a style in quotes, such as \"blue bold\", or for `agents` a list of them")]
enum Styles {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    inherits: Option<Spanned<String>>,
    #[serde(default)]
    palette: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    roles: BTreeMap<String, Spanned<Styles>>,
}

/// A theme's entries with those that it inherits. Each role keeps the place where it was written.
#[derive(Default)]
struct Merged {
    palette: BTreeMap<String, Color>,
    roles: BTreeMap<String, (Styles, String)>,
}

fn own_folder() -> Option<std::path::PathBuf> {
    config::folders().ok().map(|folders| folders.config_dir().join("themes"))
}

/// `seen` holds the person's own files on the way here, so that one may build on the bundled theme of the same name.
fn merge(name: &str, seen: &mut Vec<String>) -> Result<Merged, String> {
    let file_name = format!("{name}.toml");
    let own = own_folder()
        .map(|folder| folder.join(&file_name))
        .filter(|path| path.is_file() && !seen.iter().any(|known| known == name));
    let (path, source) = match (own, files::bundled(&THEMES, &file_name)) {
        (Some(path), _) => (path.display().to_string(), files::read_text(&path)?),
        (None, Some(source)) => (file_name, source.to_owned()),
        (None, None) if seen.iter().any(|known| known == name) => {
            return Err(format!("theme `{name}` inherits itself"));
        }
        (None, None) => return Err(text::unknown("theme", name, Theme::names())),
    };
    seen.push(name.to_owned());
    let file: File = files::parse_toml(&path, &source)?;
    let place = |span: std::ops::Range<usize>| format!("{path}:{}", files::line_of(&source, span.start));
    let inherited = file
        .inherits
        .map(|parent| merge(parent.get_ref(), seen).map_err(|why| format!("{}: {why}", place(parent.span()))));
    let mut merged = inherited.transpose()?.unwrap_or_default();
    for (name, colour) in file.palette {
        let parsed = colour.get_ref().parse().map_err(|_| {
            format!(
                "{}: `{}` is no colour; write #rrggbb, 0 to 255, or a name such as red",
                place(colour.span()),
                colour.get_ref()
            )
        });
        merged.palette.insert(name, parsed?);
    }
    merged.roles.extend(
        file.roles
            .into_iter()
            .map(|(role, styles)| (role, (place(styles.span()), styles)))
            .map(|(role, (at, styles))| (role, (styles.into_inner(), at))),
    );
    Ok(merged)
}

fn style(words: &str, palette: &BTreeMap<String, Color>, looks: Looks) -> Result<Style, String> {
    let (mut style, mut is_background) = (Style::new(), false);
    for word in words.split_whitespace() {
        let colour = || {
            palette
                .get(word)
                .copied()
                .or(word.parse().ok())
                .ok_or_else(|| text::unknown("colour", word, palette.keys()))
        };
        style = match Modifier::from_name(&word.to_uppercase()) {
            Some(modifier) => style.add_modifier(modifier),
            None if word == "on" || looks.no_colour => style,
            None if is_background => style.bg(looks.reduce(colour()?)),
            None => style.fg(looks.reduce(colour()?)),
        };
        is_background = word == "on";
    }
    Ok(style)
}

impl Theme {
    /// The bundled themes, and those in the person's own folder.
    pub fn names() -> Vec<String> {
        let own = own_folder().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let own = own.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".toml")?.to_owned()));
        let all: std::collections::BTreeSet<String> =
            files::bundled_names(&THEMES, "toml").into_iter().map(String::from).chain(own).collect();
        all.into_iter().collect()
    }

    pub fn load(name: &str, looks: Looks) -> Result<Self, String> {
        let Merged { palette, roles } = merge(name, &mut Vec::new())?;
        let mut theme = Self { name: name.to_owned(), looks, ..Self::default() };
        for (role, (styles, at)) in roles {
            let read = |words: &String| style(words, &palette, looks).map_err(|why| format!("{at}: {why}"));
            match (theme.role(&role), &styles) {
                (Some(slot), Styles::One(words)) => *slot = read(words)?,
                (None, Styles::Several(all)) if role == "agents" => {
                    theme.agents = all.iter().map(read).collect::<Result<_, _>>()?
                }
                _ if ROLES.contains(&role.as_str()) => {
                    return Err(format!("{at}: `agents` takes a list of styles, and every other role takes one"));
                }
                _ => return Err(format!("{at}: {}", text::unknown("role", &role, ROLES))),
            }
        }
        Ok(theme)
    }

    /// The style that tells an agent from the others.
    pub fn agent(&self, state: &crate::run::State, agent: &str) -> Style {
        let index = state.spec().agents.get_index_of(agent).or_else(|| state.agents.get_index_of(agent));
        index.and_then(|index| self.agents.get(index % self.agents.len().max(1))).copied().unwrap_or(self.title)
    }
}
