//! What ICU4X works out: language tags, order, case and segments.

use icu_casemap::CaseMapper;
use icu_collator::CollatorBorrowed;
use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_locale::{Locale, LocaleCanonicalizer, LocaleExpander};
use icu_segmenter::{GraphemeClusterSegmenter, SentenceSegmenter, WordSegmenter};

use super::cache::Cache;
use super::{Answer, Granularity, Sensitivity, TagForm};

thread_local! {
    static COLLATORS: Cache<(String, Sensitivity, bool), CollatorBorrowed<'static>> = Cache::new();
}

fn parse(locale: &str) -> Answer<Locale> {
    locale.parse().map_err(|_| format!("{locale} is no language tag"))
}

pub(super) fn rewrite_tag(tag: &str, form: TagForm) -> Option<String> {
    let mut locale = parse(tag).ok()?;
    LocaleCanonicalizer::new_extended().canonicalize(&mut locale);
    match form {
        TagForm::Canonical => {}
        TagForm::Maximal => _ = LocaleExpander::new_extended().maximize(&mut locale.id),
        TagForm::Minimal => _ = LocaleExpander::new_extended().minimize(&mut locale.id),
    }
    Some(locale.to_string())
}

fn collator(locale: &str, sensitivity: Sensitivity, ignore_punctuation: bool) -> Answer<CollatorBorrowed<'static>> {
    let mut options = CollatorOptions::default();
    options.strength = Some(match sensitivity {
        Sensitivity::Base | Sensitivity::Case => Strength::Primary,
        Sensitivity::Accent => Strength::Secondary,
        Sensitivity::Variant => Strength::Tertiary,
    });
    options.case_level = (sensitivity == Sensitivity::Case).then_some(CaseLevel::On);
    options.alternate_handling = ignore_punctuation.then_some(AlternateHandling::Shifted);
    CollatorBorrowed::try_new(parse(locale)?.into(), options).map_err(|_| format!("Intl cannot sort for {locale}"))
}

pub(super) fn compare(
    locale: &str,
    sensitivity: Sensitivity,
    ignore_punctuation: bool,
    left: &str,
    right: &str,
) -> Answer<i8> {
    let (key, make) =
        ((locale.into(), sensitivity, ignore_punctuation), || collator(locale, sensitivity, ignore_punctuation));
    COLLATORS.with(|collators| collators.read(key, make, |collator| collator.compare(left, right) as i8))
}

pub(super) fn change_case(locale: &str, upper: bool, text: &str) -> Answer<String> {
    let (mapper, language) = (CaseMapper::new(), parse(locale)?.id);
    Ok(if upper { mapper.uppercase_to_string(text, &language) } else { mapper.lowercase_to_string(text, &language) }
        .into())
}

pub(super) fn segments(granularity: Granularity, text: &str) -> Vec<u32> {
    let text: Vec<u16> = text.encode_utf16().collect();
    let boundaries: &mut dyn Iterator<Item = usize> = match granularity {
        Granularity::Grapheme => &mut GraphemeClusterSegmenter::new().segment_utf16(&text),
        Granularity::Word => &mut WordSegmenter::new_for_non_complex_scripts(Default::default()).segment_utf16(&text),
        Granularity::Sentence => &mut SentenceSegmenter::new(Default::default()).segment_utf16(&text),
    };
    // The first is the start of the text.
    boundaries.skip(1).map(|end| end as u32).collect()
}
