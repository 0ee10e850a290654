//! Files that people write, read as clean text, and the files that ship inside the binary.

use std::io::{Read, Write};
use std::path::Path;

use include_dir::{Dir, include_dir};

pub static SWARMS: Dir = include_dir!("$CARGO_MANIFEST_DIR/swarms");
pub static THEMES: Dir = include_dir!("$CARGO_MANIFEST_DIR/themes");
pub static RECORDINGS: Dir = include_dir!("$CARGO_MANIFEST_DIR/recordings");

/// The largest file that is read as text.
const LARGEST: u64 = 32 << 20;

/// The text of a bundled file.
pub fn bundled(folder: &'static Dir, file: &str) -> Option<&'static str> {
    folder.get_file(file)?.contents_utf8()
}

/// The names of the bundled files that are called `NAME.extension`.
pub fn bundled_names(folder: &'static Dir, extension: &str) -> Vec<&'static str> {
    let names = folder.files().filter_map(|file| file.path().to_str()?.split_once('.'));
    names.filter(|(_, rest)| *rest == extension).map(|(name, _)| name).collect()
}

/// Reads a UTF-8 file without its byte-order mark and with `\n` line ends. The error names the file.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > LARGEST {
        return Err(format!("{} is over the limit of {} MiB", path.display(), LARGEST >> 20));
    }
    // UTF-16 with no mark is valid UTF-8, but for its NULs.
    let text = std::str::from_utf8(&bytes).map_err(|error| error.valid_up_to());
    let text = text.and_then(|text| text.find('\0').map_or(Ok(text), Err)).map_err(|good| {
        let line = 1 + memchr::memchr_iter(b'\n', &bytes[..good]).count();
        format!("{}:{line}: this line is not UTF-8; save the file as UTF-8", path.display())
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Replaces a file in one move, so that a crash leaves the old text or the new. A new file is private to its owner.
pub fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut fresh = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    fresh.write_all(bytes)?;
    if let Ok(old) = path.metadata() {
        fresh.as_file().set_permissions(old.permissions())?;
    }
    fresh.persist(path)?;
    Ok(())
}

/// Reads TOML into `T`. The error names the file and the line, and the likely cause of a slip in typing.
pub fn parse_toml<T: serde::de::DeserializeOwned>(file: &str, text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error| {
        let number = line_of(text, error.span().map_or(0, |span| span.start));
        let line = text.lines().nth(number - 1).unwrap_or_default();
        let hint =
            lookalike(line).map(|hint| format!("; {}", hint.replace("`:` and a space", "`=`"))).unwrap_or_default();
        // Such a line may hold a key that was pasted in the wrong place.
        let shown = if line.to_lowercase().contains("key") { String::new() } else { format!("\n    {line}") };
        format!("{file}:{number}: {}{hint}{shown}", error.message().trim())
    })
}

/// The number, from 1, of the line that holds byte `offset`.
pub fn line_of(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

/// Names a character in `line` that looks like punctuation and is not, as input methods and word processors type.
pub fn lookalike(line: &str) -> Option<&'static str> {
    line.chars().find_map(|c| match c {
        '：' => Some("`：` is a full-width colon: type `:` and a space"),
        '＝' => Some("`＝` is a full-width equals sign: type `=`"),
        '，' => Some("`，` is a full-width comma: type `,`"),
        '“' | '”' | '‘' | '’' => Some("curly quotes do not quote: type straight ones"),
        '\u{3000}' | '\u{a0}' => Some("this line has a full-width or no-break space: type plain spaces"),
        _ => None,
    })
}
