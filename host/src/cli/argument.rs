//! JSON as an argument: the text itself, `@file`, or `-` for standard input.

use std::fs::File;
use std::io::{self, Read};

use crate::host::call::MAX_VALUE;
use crate::workflow::units::quoted;
use crate::{ErrorCode, Json, Result};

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
    Json::parse(text.trim_start_matches('\u{feff}'))
        .map_err(|error| code.because(format!("{place} is not valid JSON: {error}{remedy}")))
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
