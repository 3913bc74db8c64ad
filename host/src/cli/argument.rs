//! JSON as an argument: the text itself, `@file`, or `-` for standard input.

use std::fs::File;
use std::io::{self, Read};

use crate::host::call::MAX_VALUE;
use crate::workflow::units::quoted;
use crate::{ErrorCode, Json, JsonError, Result};

/// `--input`.
pub(super) fn input(argument: &str) -> Result<Json> {
    read("--input", argument, ErrorCode::InvalidInput)
}

/// `--data`.
pub(super) fn data(argument: &str) -> Result<Json> {
    read("--data", argument, ErrorCode::InvalidAnswer)
}

fn read(flag: &str, argument: &str, code: ErrorCode) -> Result<Json> {
    let (place, bytes, remedy) = match argument.strip_prefix('@') {
        Some(file) => (format!("{flag} @{file}"), File::open(file).and_then(read_to_limit), String::new()),
        None if argument == "-" => (format!("{flag} on standard input"), read_to_limit(io::stdin()), String::new()),
        None => (flag.into(), Ok(argument.into()), remedy(flag, argument)),
    };
    let bytes = bytes.map_err(|error| code.because(format!("cannot read {place}: {error}")))?;
    if bytes.len() > MAX_VALUE {
        let message = format!("{place} is larger than {} MiB; pass a reference to the data instead", MAX_VALUE >> 20);
        return Err(ErrorCode::TooLarge.because(message));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
        code.because(format!("{place} is not UTF-8 text (PowerShell's `>` writes UTF-16); save it as UTF-8"))
    })?;
    let text = text.trim_start_matches('\u{feff}');
    Json::parse(text).map_err(|error| {
        let cause = likely_cause(text, &error).map(|cause| format!(" ({cause})")).unwrap_or_default();
        code.because(format!("{place} is not valid JSON: {error}{cause}{remedy}"))
    })
}

/// Names what people often put in a JSON file, where the parser only says what it expected.
fn likely_cause(text: &str, error: &JsonError) -> Option<&'static str> {
    let JsonError::Malformed(error) = error else { return None };
    if text.trim().is_empty() {
        return Some("it is empty");
    }
    let line_start: usize = text.split_inclusive('\n').take(error.line().checked_sub(1)?).map(str::len).sum();
    let (before, rest) = text.split_at_checked(line_start + error.column().checked_sub(1)?)?;
    match rest {
        _ if rest.starts_with(['}', ']']) && before.trim_end().ends_with(',') => Some("remove the comma before it"),
        _ if rest.starts_with("//") || rest.starts_with("/*") => Some("JSON has no comments"),
        _ if rest.starts_with("```") => Some("remove the Markdown fence"),
        _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => Some("JSON has no NaN or Infinity"),
        _ => None,
    }
}

fn read_to_limit(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_VALUE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn remedy(flag: &str, argument: &str) -> String {
    if argument.ends_with(".json") {
        format!("; to read that file, write {}", quoted(&format!("{flag} @{argument}")))
    } else {
        format!("; it arrived as {}. Write {flag} '{{\"key\": \"text\"}}', or {flag} @file", quoted(argument))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn common_slips_are_named() {
        for (text, cause) in [
            (" ", "it is empty"),
            ("{\r\n  \"é\": 1,\r\n}", "remove the comma"),
            ("// order\n{}", "no comments"),
            ("```json\n{}\n```", "Markdown fence"),
            ("[NaN]", "has no NaN"),
        ] {
            let message = super::input(text).unwrap_err().message;
            assert!(message.contains(cause), "{message}");
        }
    }
}
