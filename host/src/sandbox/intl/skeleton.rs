//! Finds a locale's pattern for a set of date and time fields, as UTS #35 describes under "Matching Skeletons".
//! Where the standard leaves a choice, the answer is that of ICU, which Node uses. ICU4X has no such matching.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Deserialize;

use super::cache::Cache;
use super::{Answer, cldr};

/// The letters of each kind of field, from the largest kind to the smallest.
const KINDS: [&str; 11] = ["G", "yYur", "ML", "Eec", "d", "abB", "HkhK", "m", "s", "S", "vzZO"];
const YEAR: usize = 1;
const MONTH: usize = 2;
const WEEKDAY: usize = 3;
const PERIOD: usize = 5;
const HOUR: usize = 6;
const MINUTE: usize = 7;
const SECOND: usize = 8;
const FRACTION: usize = 9;

/// A set of kinds, a bit for each.
type Kinds = u16;
const DATE: Kinds = (1 << PERIOD) - 1;

thread_local! {
    static PATTERNS: Cache<[String; 3], String> = Cache::new();
}

#[derive(Clone, Copy, PartialEq)]
struct Field {
    letter: char,
    length: usize,
}

impl Field {
    fn kind(self) -> Option<usize> {
        KINDS.iter().position(|letters| letters.contains(self.letter))
    }

    fn is_numeric(self) -> bool {
        match self.letter {
            'M' | 'L' | 'e' | 'c' => self.length < 3,
            letter => "yYurdHkhKmsS".contains(letter),
        }
    }

    /// A place on a line where fields that look alike are close.
    fn place(self) -> i32 {
        let variant = match self.letter {
            'Y' | 'L' | 'e' | 'b' | 'K' | 'Z' | 'O' => 1,
            'u' | 'c' | 'v' => 2,
            'r' | 'B' => 3,
            'H' => 10,
            'k' => 11,
            _ => 0,
        };
        let width = match self.length {
            _ if self.is_numeric() => return 256 + 16 * variant + self.length as i32,
            ..4 if self.letter == 'Z' => 1,
            5 => 1,
            6 => 2,
            4 => 4,
            _ => 3,
        };
        -(256 + 16 * variant + width)
    }

    /// Without the differences between lengths that mean the same form.
    fn base(self) -> Self {
        let length = match self.length {
            3 if !"MLec".contains(self.letter) => 1,
            length if length < 3 || self.is_numeric() => 1,
            length => length,
        };
        Self { length, ..self }
    }

    fn text(self) -> String {
        self.letter.to_string().repeat(self.length)
    }
}

/// Splits a pattern into runs of one character, each with its field if it is one.
fn runs(pattern: &str) -> impl Iterator<Item = (&str, Option<Field>)> {
    let (mut rest, mut quoted) = (pattern, false);
    std::iter::from_fn(move || {
        let letter = rest.chars().next()?;
        let run;
        (run, rest) = rest.split_at(rest.len() - rest.trim_start_matches(letter).len());
        quoted ^= letter == '\'' && run.len() % 2 == 1;
        Some((run, (!quoted && letter.is_ascii_alphabetic()).then_some(Field { letter, length: run.len() })))
    })
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Skeleton([Option<Field>; KINDS.len()]);

impl Skeleton {
    fn of(pattern: &str) -> Self {
        let mut fields = Self::default().0;
        for field in runs(pattern).filter_map(|(_, field)| field) {
            if let Some(kind) = field.kind() {
                fields[kind].get_or_insert(field);
            }
        }
        if fields[MINUTE].is_some() && fields[FRACTION].is_some() {
            fields[SECOND].get_or_insert(Field { letter: 's', length: 1 });
        }
        match fields[HOUR].map(|hour| hour.letter) {
            Some('h' | 'K') => _ = fields[PERIOD].get_or_insert(Field { letter: 'a', length: 1 }),
            Some(_) => fields[PERIOD] = None,
            None => {}
        }
        Self(fields)
    }

    fn kinds(&self) -> Kinds {
        self.0.iter().enumerate().map(|(kind, field)| Kinds::from(field.is_some()) << kind).sum()
    }

    fn base(&self) -> Self {
        Self(self.0.map(|field| field.map(Field::base)))
    }
}

#[derive(Deserialize)]
struct Styles {
    date: [Option<String>; 4],
    time: [Option<String>; 4],
    glue: [String; 4],
}

#[derive(Deserialize)]
struct Formats {
    /// Skeletons and their patterns.
    formats: Vec<(String, String)>,
    append: BTreeMap<char, String>,
    decimal: String,
}

#[derive(Deserialize)]
struct Preferences {
    hour: char,
}

struct Candidate<'a> {
    skeleton: Skeleton,
    pattern: &'a str,
    /// Whether the locale gives the skeleton, and so has chosen the pattern's lengths for it.
    explicit: bool,
}

fn candidates<'a>(styles: &'a Styles, formats: &'a Formats) -> Vec<Candidate<'a>> {
    let mut all = Vec::<Candidate>::new();
    let single = ["G", "y", "M", "E", "d", "a", "H", "m", "s", "S", "v"];
    for pattern in single.into_iter().chain(styles.time.iter().chain(&styles.date).flatten().map(String::as_str)) {
        let skeleton = Skeleton::of(pattern);
        if all.iter().all(|other| other.skeleton.base() != skeleton.base()) {
            all.push(Candidate { skeleton, pattern, explicit: false });
        }
    }
    for (skeleton, pattern) in &formats.formats {
        let candidate = Candidate { skeleton: Skeleton::of(skeleton), pattern, explicit: true };
        match all.iter_mut().find(|other| other.skeleton == candidate.skeleton) {
            Some(other) if other.explicit => {}
            Some(other) => *other = candidate,
            None => all.push(candidate),
        }
    }
    // Of equally good candidates, the first is taken.
    all.sort_by_key(|it| it.skeleton.0.iter().flatten().next().map(|field| field.letter));
    all
}

struct Matcher<'a> {
    wanted: Skeleton,
    candidates: Vec<Candidate<'a>>,
    formats: &'a Formats,
    usual_hour: char,
}

impl Matcher<'_> {
    /// The candidate that is closest to these kinds of the wanted fields, and the kinds that it lacks.
    fn closest(&self, kinds: Kinds) -> Option<(&Candidate<'_>, Kinds)> {
        let distance = |candidate: &Candidate| -> i32 {
            let pairs = self.wanted.0.iter().zip(candidate.skeleton.0).enumerate();
            let of_kind = |(kind, (wanted, has)): (usize, (&Option<Field>, Option<Field>))| match (
                wanted.filter(|_| kinds & (1 << kind) != 0),
                has,
            ) {
                (None, None) => 0,
                (None, Some(_)) => 1 << 16,
                (Some(_), None) => 1 << 12,
                (Some(wanted), Some(has)) => (wanted.place() - has.place()).abs(),
            };
            pairs.map(of_kind).sum()
        };
        let all = self.candidates.iter().map(|candidate| (candidate, kinds & !candidate.skeleton.kinds()));
        all.min_by_key(|&(candidate, missing)| (distance(candidate), Reverse(missing)))
    }

    /// A field of a candidate's pattern, in the form that is wanted.
    fn adjust_field(&self, field: Field, candidate: &Candidate) -> Option<Field> {
        let kind = field.kind()?;
        let wanted = self.wanted.0[kind]?;
        let length = if wanted.letter == 'E' { wanted.length.max(3) } else { wanted.length };
        let chosen = candidate.skeleton.0[kind].filter(|_| candidate.explicit).is_some_and(|given| {
            given.length == length && given.is_numeric() == wanted.is_numeric()
                || given.is_numeric() != field.is_numeric()
        });
        let letter = match (kind, wanted.letter, self.usual_hour) {
            (HOUR, 'h' | 'K', 'h' | 'K') | (HOUR, 'H' | 'k', 'H' | 'k') => self.usual_hour,
            (YEAR | MONTH | WEEKDAY | HOUR, ..) => field.letter,
            _ => wanted.letter,
        };
        Some(Field { letter, length: if chosen || kind == MINUTE || kind == SECOND { field.length } else { length } })
    }

    fn adjust(&self, candidate: &Candidate, fraction: Option<Field>) -> String {
        let adjust = |(run, field): (&str, Option<Field>)| match (field, fraction) {
            (Some(Field { letter: 's', .. }), Some(fraction)) => {
                [run, &self.formats.decimal, &fraction.text()].concat()
            }
            _ => field.and_then(|field| self.adjust_field(field, candidate)).map_or_else(|| run.into(), Field::text),
        };
        runs(candidate.pattern).map(adjust).collect()
    }

    /// The closest pattern for these kinds, and after it the closest for those that it lacks. Any others are dropped.
    fn complete(&self, kinds: Kinds) -> Option<String> {
        let (first, mut missing) = self.closest(kinds)?;
        let has_seconds = kinds & !missing & (1 << SECOND) != 0;
        let fraction = self.wanted.0[FRACTION].filter(|_| has_seconds && missing & (1 << FRACTION) != 0);
        missing &= !(Kinds::from(fraction.is_some()) << FRACTION);
        let pattern = self.adjust(first, fraction);
        if missing == 0 {
            return Some(pattern);
        }
        let (second, dropped) = self.closest(missing)?;
        let smallest = (missing & !dropped).checked_ilog2().unwrap_or(0);
        let glue = self.formats.append.get(&KINDS.get(smallest as usize)?.chars().next()?)?;
        Some(join(glue, &pattern, &self.adjust(second, None)))
    }

    fn pattern(&self, glues: &[String; 4]) -> Option<String> {
        let kinds = self.wanted.kinds();
        let (date, time) = (kinds & DATE, kinds & !DATE);
        if date == 0 || time == 0 || self.closest(kinds)?.0.skeleton.kinds() == kinds {
            return self.complete(kinds);
        }
        let [full, long, medium, short] = glues;
        let glue = match self.wanted.0[MONTH].map(|month| month.length) {
            Some(4) if self.wanted.0[WEEKDAY].is_some() => full,
            Some(4) => long,
            Some(3) => medium,
            _ => short,
        };
        Some(join(glue, &self.complete(time)?, &self.complete(date)?))
    }
}

fn join(glue: &str, first: &str, second: &str) -> String {
    glue.replace("{0}", first).replace("{1}", second)
}

fn find(locale: &str, calendar: &str, skeleton: &str) -> Option<String> {
    let styles: Styles = serde_json::from_str(cldr::lookup(locale, &format!("styles/{calendar}"))?).ok()?;
    let formats: Formats = serde_json::from_str(cldr::lookup(locale, &format!("skeletons/{calendar}"))?).ok()?;
    let Preferences { hour } = serde_json::from_str(cldr::lookup(locale, "dates")?).ok()?;
    let candidates = candidates(&styles, &formats);
    Matcher { wanted: Skeleton::of(skeleton), candidates, formats: &formats, usual_hour: hour }.pattern(&styles.glue)
}

pub(super) fn pattern(locale: &str, calendar: &str, skeleton: &str) -> Answer<String> {
    let lacking = || format!("Intl lacks a pattern for the date fields {skeleton} in {locale}");
    let make = || find(locale, calendar, skeleton).ok_or_else(lacking);
    PATTERNS.with(|patterns| patterns.read([locale, calendar, skeleton].map(Into::into), make, String::clone))
}
