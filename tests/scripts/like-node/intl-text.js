const WORDS = ["zoe", "Émile", "ärlig", "Cherry", "apple", "Apple", "f10", "f2", "chico", "ñu", "co-op", "coop"];
const sorted = (locale, options) => WORDS.toSorted(new Intl.Collator(locale, options).compare).join(" ");
const segments = (granularity, text) => [...new Intl.Segmenter("en", { granularity }).segment(text)];

export default () => ({
  localeCompare: WORDS.toSorted((a, b) => a.localeCompare(b)),
  orders: [sorted("sv"), sorted("cs"), sorted("de-u-co-phonebk"), sorted("en", { numeric: true, caseFirst: "upper" })],
  sensitivities: ["base", "accent", "case", "variant"].map((sensitivity) =>
    ["á", "A"].map((it) => "a".localeCompare(it, "en", { sensitivity })),
  ),
  punctuation: "co-op".localeCompare("coop", "en", { ignorePunctuation: true }),
  cases: [
    "istanbul".toLocaleUpperCase("tr"),
    "ISTANBUL".toLocaleLowerCase("tr"),
    "άέ".toLocaleUpperCase("el"),
    "i".toLocaleUpperCase(),
  ],
  plurals: ["en", "fr", "ru", "ar"].map((it) =>
    [0, 1, 2, 5, 11, 21, 1.5, 1e6].map((number) => new Intl.PluralRules(it).select(number)).join(),
  ),
  ordinals: [1, 2, 3, 4, 11, 22, 103].map((it) => new Intl.PluralRules("en", { type: "ordinal" }).select(it)),
  relative: ["en", "de", "pl"].map((locale) =>
    [-2, -1, 0, 5, 1234.5].map((it) => new Intl.RelativeTimeFormat(locale, { numeric: "auto" }).format(it, "days")),
  ),
  relativeParts: new Intl.RelativeTimeFormat("en", { style: "short" }).formatToParts(-3, "hour"),
  lists: ["en", "en-GB", "es", "zh"].map((it) =>
    [[], ["a", "Iris"], ["a", "b", "c", "d"]].map((list) => new Intl.ListFormat(it).format(list)),
  ),
  listParts: new Intl.ListFormat("en", { type: "disjunction" }).formatToParts(["a", "b"]),
  names: Object.entries({
    region: ["US", "419"],
    language: ["de-AT", "fr-BE"],
    script: ["Cyrl"],
    currency: ["EUR"],
  }).map(([type, codes]) =>
    codes.map((code) => ["en", "de"].map((locale) => new Intl.DisplayNames(locale, { type }).of(code))),
  ),
  graphemes: segments("grapheme", "e\u0301👨‍👩‍👧🇩🇪").map((it) => [it.index, it.segment]),
  words: segments("word", "It's 3.14, isn't it?").map((it) => [it.segment, it.isWordLike]),
  longText: segments("sentence", "One more. ".repeat(4000)).length,
  tags: [
    Intl.getCanonicalLocales(["EN-us", "iw", "en-US"]),
    Intl.DateTimeFormat.supportedLocalesOf(["xx", "de-u-nu-latn", "zh-TW"]),
  ],
  locale: [new Intl.Locale("zh-TW", { hourCycle: "h23" })].map((it) => [
    `${it.maximize()}`,
    it.baseName,
    it.hourCycle,
    it.weekInfo,
    it.textInfo,
  ]),
  values: ["timeZone", "currency", "unit"].map((key) => Intl.supportedValuesOf(key).slice(0, 3)),
  classes: [Intl.Collator() instanceof Intl.Collator, Intl.NumberFormat.name, `${new Intl.ListFormat()}`, `${Intl}`],
});
