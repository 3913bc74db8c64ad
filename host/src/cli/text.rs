//! Values, times and commands as people read them. Whatever a user or a step wrote passes through here.

use std::fmt::Write;

use console::{StyledObject, style};

use crate::model::json::JsonKind;
use crate::model::key::{without_indexes, without_role};
use crate::workflow::units::{is_deceptive, printable};
use crate::{Json, Millis, Status};

/// The widest that a value is shown on one line, before it is spread over several.
const WIDTH: usize = 80;

/// One line that can neither move the cursor nor reorder what is around it.
pub(super) fn line(text: &str) -> String {
    printable(text, usize::MAX)
}

/// As [`line`], but keeping line breaks.
pub(super) fn plain(text: &str) -> String {
    indented(text, "")
}

/// As [`plain`], with `margin` before each line but the first.
pub(super) fn indented(text: &str, margin: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join(&format!("\n{margin}"))
}

/// Indented JSON, with every digit and the order of keys as they are.
pub(super) fn pretty(value: &Json, margin: &str) -> String {
    let mut text = String::new();
    spread(value, margin, &mut text);
    text
}

fn spread(value: &Json, margin: &str, text: &mut String) {
    let (parts, open, close): (Box<dyn Iterator<Item = _>>, _, _) = match value.kind() {
        JsonKind::Object if value.as_str().len() > WIDTH => {
            (Box::new(members(value).map(|(key, value)| (format!("{}: ", Json::of(&key)), value))), '{', '}')
        }
        JsonKind::Array if value.as_str().len() > WIDTH => {
            (Box::new(value.elements().map(|value| (String::new(), value))), '[', ']')
        }
        _ => return text.push_str(&escaped(value.as_str())),
    };
    let inner = format!("{margin}  ");
    for (index, (label, part)) in parts.enumerate() {
        let _ = write!(text, "{}\n{inner}{}", if index == 0 { open } else { ',' }, escaped(&label));
        spread(&part, &inner, text);
    }
    let _ = write!(text, "\n{margin}{close}");
}

/// Compact JSON that is as safe to show as a [`line`], and still means the same to a program.
fn escaped(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for character in json.chars() {
        match is_deceptive(character) {
            true => text.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            false => text.push(character),
        }
    }
    text
}

/// An object's keys and values, in order.
pub(super) fn members(object: &Json) -> impl Iterator<Item = (String, Json)> {
    object.members().map(|(key, member)| (key.into_owned(), Json::value_of(member)))
}

/// Such as `4 ms`, `1.2 s` or `3 d 4 h`.
pub(super) fn duration(ms: Millis) -> String {
    let (seconds, minutes, hours) = (ms / 1000, ms / 60_000, ms / 3_600_000);
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{seconds}.{} s", ms % 1000 / 100),
        60_000..3_600_000 => format!("{minutes} min {} s", seconds % 60),
        3_600_000..86_400_000 => format!("{hours} h {} min", minutes % 60),
        _ => format!("{} d {} h", hours / 24, hours % 24),
    }
}

/// The local date and time, to the second.
pub(super) fn date(at: Millis) -> String {
    local(at, "%F %T")
}

pub(super) fn local(at: Millis, format: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(at as i64).unwrap_or(jiff::Timestamp::MAX);
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// Such as `1 run` or `3 runs`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(super) fn mark(status: Status) -> StyledObject<&'static str> {
    let mark = match status {
        Status::Queued => "·",
        Status::Running => "▸",
        Status::Suspended => "‖",
        Status::Success => "✓",
        Status::Failed => "✗",
        Status::Cancelled => "–",
    };
    tinted(status, mark)
}

pub(super) fn tinted<T>(status: Status, text: T) -> StyledObject<T> {
    match status {
        Status::Running => style(text).cyan(),
        Status::Suspended => style(text).yellow(),
        Status::Success => style(text).green(),
        Status::Failed => style(text).red(),
        Status::Cancelled | Status::Queued => style(text).dim(),
    }
}

/// A `wasmstep` command to paste into a shell.
pub(super) fn command(words: &[impl AsRef<str>]) -> String {
    let quote = |word: &str| match word {
        _ if word.contains('"') && !word.contains(['\'', '\\']) => format!("'{word}'"),
        _ => shlex::try_quote(word).unwrap_or_default().into_owned(),
    };
    words.iter().fold("wasmstep".into(), |text, word| format!("{text} {}", quote(&line(word.as_ref()))))
}

/// What a test case may call the step at `path`: that, the same without indexes, and the step's id, with its role or
/// without.
pub(super) fn names_of(path: &str) -> [String; 4] {
    let name = path.rsplit('/').next().unwrap_or(path);
    // A step of code can have such a name of its own, and only a node inside another has a role.
    [path.into(), without_indexes(path), name.into(), if name == path { name } else { without_role(name) }.into()]
}
