//! Where a value departs from what a case expects of it.

use crate::Json;
use crate::cli::text::members;
use crate::model::json::JsonKind;
use crate::workflow::units::printable;

const MAX_DIFFERENCES: usize = 20;

/// How many characters of a value are shown, and how many of those come before the first that differs.
const WIDTH: usize = 200;
const LEAD: usize = 60;

/// Keys that `pattern` leaves out are not compared, and its `null` also stands for a key that is absent.
pub(super) fn differences(pattern: &Json, value: &Json) -> Vec<String> {
    let mut found = Vec::new();
    compare("", pattern, Some(value), &mut found);
    found
}

fn compare(place: &str, pattern: &Json, value: Option<&Json>, found: &mut Vec<String>) {
    match (pattern.kind(), value) {
        _ if found.len() == MAX_DIFFERENCES => {}
        (JsonKind::Null, None) => {}
        (JsonKind::Object, Some(value)) if value.kind() == JsonKind::Object => {
            for (key, pattern) in members(pattern) {
                let place = if place.is_empty() { key.clone() } else { format!("{place}.{key}") };
                compare(&place, &pattern, value.get(&key).as_ref(), found);
            }
        }
        (JsonKind::Array, Some(value))
            if value.kind() == JsonKind::Array && pattern.elements().count() == value.elements().count() =>
        {
            for (index, (pattern, value)) in pattern.elements().zip(value.elements()).enumerate() {
                compare(&format!("{place}[{index}]"), &pattern, Some(&value), found);
            }
        }
        (JsonKind::Number, Some(value)) if plain_number(pattern) == plain_number(value) => {}
        (_, Some(value)) if pattern.means_the_same_as(value) => {}
        _ => {
            let (expected, got) = (pattern.as_str(), value.map_or("nothing", Json::as_str));
            let skip = expected.chars().zip(got.chars()).take_while(|(a, b)| a == b).count().saturating_sub(LEAD);
            let shown = |text: &str| {
                let rest: String = text.chars().skip(skip).take(WIDTH + 1).collect();
                format!("{}{}", if skip > 0 { "…" } else { "" }, printable(&rest, WIDTH))
            };
            found.push(format!("{place}\n  expected {}\n  got      {}", shown(expected), shown(got)));
        }
    }
}

/// `12.5` for `12.50`, and `3` for `3.0`. No digit is lost, as it would be in a float.
fn plain_number(number: &Json) -> &str {
    match number.as_str() {
        text if text.contains('.') && !text.contains(['e', 'E']) => text.trim_end_matches('0').trim_end_matches('.'),
        text => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(pattern: &str, value: &str) -> Vec<String> {
        let found = differences(&pattern.parse().unwrap(), &value.parse().unwrap());
        found.iter().map(|text| text.lines().next().unwrap().into()).collect()
    }

    #[test]
    fn only_what_the_pattern_names_is_compared() {
        assert!(places(r#"{"a":[{"b":2.50}],"gone":null}"#, r#"{"z":1,"a":[{"c":0,"b":2.5}]}"#).is_empty());
        assert_eq!(places(r#"{"a":[{"b":1}],"c":null,"d":1}"#, r#"{"a":[{"b":"1"}],"c":0}"#), ["a[0].b", "c", "d"]);
    }

    #[test]
    fn lengths_and_digits_count() {
        assert_eq!(places(r#"{"a":[],"n":10}"#, r#"{"a":[1],"n":1}"#), ["a", "n"]);
        assert_eq!(places(r#"{"n":9007199254740993}"#, r#"{"n":9007199254740992}"#), ["n"]);
    }
}
