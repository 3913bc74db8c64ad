//! Durations, sizes and ids, as people type them.

use std::time::Duration;

use bytesize::ByteSize;

use crate::{ErrorCode, Result};

/// Reads a length of time such as `250ms`, `30 s`, `1.5h`, `1h30m` or `7 days`.
///
/// ```
/// assert_eq!(wasmstep::parse_duration("1h 30m")?.as_secs(), 5400);
/// # Ok::<(), wasmstep::Error>(())
/// ```
pub fn parse_duration(text: &str) -> Result<Duration> {
    let refuse = |remedy| ErrorCode::InvalidInput.because(format!("{} is no duration: {remedy}", quoted(text)));
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(refuse("`M` could be minutes or months; write `m` or `months`"));
    }
    humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|_| refuse("write a number and a unit, such as `250ms`, `30s`, `5m`, `2h` or `7d`"))
}

/// Reads a number of bytes such as `512KiB` or `1.5 GiB`. Every unit is a power of 1024: `256mb` is `256MiB`.
///
/// ```
/// assert_eq!(wasmstep::parse_size("256mb")?, 256 << 20);
/// # Ok::<(), wasmstep::Error>(())
/// ```
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.trim().to_lowercase();
    let stem = lower.strip_suffix('b').unwrap_or(&lower);
    let stem = stem.strip_suffix('i').unwrap_or(stem);
    let binary = if stem.ends_with(char::is_alphabetic) { format!("{stem}ib") } else { lower.clone() };
    binary.parse().map(|ByteSize(bytes)| bytes).map_err(|_| {
        let remedy = "write a number and a unit, such as `512KiB`, `256MiB` or `1GiB`";
        ErrorCode::InvalidInput.because(format!("{} is no size: {remedy}", quoted(text)))
    })
}

pub(crate) const MAX_ID: usize = 128;

/// Whether it can name a workflow, a node, a tenant or a plugin.
pub(crate) fn is_id(text: &str) -> bool {
    (1..=MAX_ID).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// A user's text in backticks, cut to a length that suits a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", printable(text, 80))
}

/// At most `limit` characters of `text`, on one line and with none that could deceive.
pub(crate) fn printable(text: &str, limit: usize) -> String {
    let safe = |c: char| match c {
        '\t' | '\n' => ' ',
        _ if is_deceptive(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    let mut chars = text.chars();
    let mut shown: String = chars.by_ref().take(limit).map(safe).collect();
    shown.extend(chars.next().map(|_| '…'));
    shown
}

/// Whether a character moves a cursor, reorders a line, or hides. The console's `DECEPTIVE` is the same set.
pub(crate) fn is_deceptive(c: char) -> bool {
    let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let hides = matches!(c, '\u{200b}' | '\u{2060}'..='\u{2065}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    c.is_control() || reorders || hides
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_typed() {
        for (text, ms) in [("250ms", 250), (" 30 s", 30_000), ("30S", 30_000), ("1.5h", 5_400_000), ("2 Min", 120_000)]
        {
            assert_eq!(parse_duration(text).unwrap().as_millis(), ms, "{text}");
        }
        for text in ["30", "", "-1s", "5M", "1,5h", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_powers_of_1024() {
        for text in ["256MiB", "256mb", "256 MB", "256M", "256Mi", "0.25gb", "268435456", "268435456 B"] {
            assert_eq!(parse_size(text).unwrap(), 256 << 20, "{text}");
        }
        for text in ["", "mb", "-1mb", "1,5mb", "3 pages"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
