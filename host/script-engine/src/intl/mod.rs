//! The native side of `Intl`, which the host works out, and of `Date.parse` and `sort`.

mod date;
mod sort;

use rquickjs::convert::List;
use rquickjs::{Ctx, Exception, Object, Result, String as Text};

use crate::host::add;
use wasmstep::intl::locales::{self, Granularity, Sensitivity, TagForm};

wit_bindgen::generate!({ path: "wit/intl", world: "intl" });

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "parseDate", |text| read(text, |text| date::parse(text).map_or(f64::NAN, |time| time as f64)))?;
    add(host, "sort", sort::sort)?;
    add(host, "lookup", |locale: String, key: String| locales::lookup(&locale, &key))?;
    add(host, "datePattern", |ctx, locale: String, calendar: String, skeleton: String| {
        or_throw(&ctx, locales::date_pattern(&locale, &calendar, &skeleton))
    })?;
    add(host, "zoneOffset", |ctx, zone: String, time: f64| {
        or_throw(&ctx, locales::zone_offset(&zone, time as i64)).map(|it| List((it.seconds, it.daylight)))
    })?;
    add(host, "rewriteTag", |tag: String, form: usize| {
        locales::rewrite_tag(&tag, [TagForm::Canonical, TagForm::Maximal, TagForm::Minimal][form])
    })?;
    add(host, "collate", collate)?;
    add(host, "changeCase", |ctx, locale: String, upper, text: String| {
        or_throw(&ctx, locales::change_case(&locale, upper, &text))
    })?;
    add(host, "segments", |ctx, granularity: usize, text: String| {
        let granularity = [Granularity::Grapheme, Granularity::Word, Granularity::Sentence][granularity];
        or_throw(&ctx, locales::segments(granularity, &text))
    })
}

fn or_throw<T>(ctx: &Ctx, answer: std::result::Result<T, String>) -> Result<T> {
    answer.map_err(|message| Exception::throw_range(ctx, &message))
}

/// Lends a string without a copy. Half of a surrogate pair is replaced.
fn read<T>(text: Text, work: impl FnOnce(&str) -> T) -> Result<T> {
    Ok(work(&String::from_utf8_lossy(text.to_cstring()?.as_bytes())))
}

fn collate(
    ctx: Ctx,
    locale: Text,
    sensitivity: usize,
    ignore_punctuation: bool,
    left: Text,
    right: Text,
) -> Result<i8> {
    let sensitivity = [Sensitivity::Base, Sensitivity::Accent, Sensitivity::Case, Sensitivity::Variant][sensitivity];
    let compare = |locale: &str, left: &str| {
        read(right, |right| locales::compare(locale, sensitivity, ignore_punctuation, left, right))
    };
    or_throw(&ctx, read(locale, |locale| read(left, |left| compare(locale, left)))???)
}
