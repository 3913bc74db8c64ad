//! Finds what a file may ask for with `require("…")` or `import("…")`.
//!
//! This also matches in comments and strings. The bytecode tells which matches are code.

use super::bundle::By;

/// How each kind of call ends before its argument. The last is `createRequire(import.meta.url)`.
const CALLEES: [(&str, By); 4] =
    [("import", By::Call), ("require", By::Require), ("require.resolve", By::Require), ("meta.url)", By::Require)];
/// How far a condition may reach in `require(condition ? "a" : "b")`.
const MAX_CONDITION: usize = 200;

pub fn calls(text: &str) -> Vec<(&str, By)> {
    let mut found = Vec::new();
    for (callee, by) in CALLEES {
        for (at, _) in text.match_indices(callee) {
            // Bundlers rename `require` to such as `__require` and `require$1`.
            let rest = text[at + callee.len()..].trim_start_matches(|it: char| it == '$' || it.is_ascii_digit());
            let Some(argument) = rest.trim_start().strip_prefix('(') else { continue };
            let specifiers = literal(argument).filter(|(_, rest)| rest.starts_with([')', ',']));
            let specifiers = specifiers.map(|(only, _)| vec![only]).or_else(|| branches(argument));
            found.extend(specifiers.into_iter().flatten().map(|specifier| (specifier, by)));
        }
    }
    found
}

fn branches(argument: &str) -> Option<Vec<&str>> {
    let mark = argument.bytes().take(MAX_CONDITION).take_while(|it| *it != b';').position(|it| it == b'?')?;
    let (condition, rest) = argument.split_at(mark);
    let (first, rest) = literal(&rest[1..])?;
    let (second, _) = literal(rest.strip_prefix(':')?)?;
    (condition.matches('(').count() == condition.matches(')').count()).then(|| vec![first, second])
}

/// The plain string that `text` starts with, and what follows it.
fn literal(text: &str) -> Option<(&str, &str)> {
    let text = skip_comments(text);
    let quote = text.chars().next().filter(|it| matches!(it, '"' | '\'' | '`'))?;
    let (inside, rest) = text[1..].split_at(text[1..].find([quote, '\n', '\\', '{'])?);
    Some((inside, skip_comments(rest.strip_prefix(quote)?)))
}

fn skip_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let end =
            [("/*", "*/"), ("//", "\n")].iter().find_map(|(open, close)| text.strip_prefix(open)?.split_once(close));
        match end {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}
