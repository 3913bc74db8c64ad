// The entries of one locale. host/script-engine/js/intl/data.ts has their types.
import { likely, main, map, supplemental, UNITS, zonesIn } from "./source.mjs";

const WIDTHS = ["abbreviated", "wide", "narrow"];
const STYLES = ["full", "long", "medium", "short"];
/** The fields that a pattern can have appended, each with its letter, its pattern's name and its own name. */
const APPENDED = [
  ["G", "Era", "era"],
  ["y", "Year", "year"],
  ["M", "Month", "month"],
  ["E", "Day-Of-Week", "weekday"],
  ["d", "Day", "day"],
  ["a", "Dayperiod", "dayperiod"],
  ["H", "Hour", "hour"],
  ["m", "Minute", "minute"],
  ["s", "Second", "second"],
  ["v", "Timezone", "zone"],
];
const timeData = supplemental("timeData");
const calendarPreferences = supplemental("calendarPreferenceData");
const dayPeriodRules = supplemental("dayPeriods", "dayPeriodRuleSet");

/** Drops the alternatives that ICU does not use. */
const plain = (object) => map(object, (key, value) => !/-alt-|-count-|-menu-/.test(key) && [key, value]);
const prefixed = (object, prefix) => map(object, (key, it) => key.startsWith(prefix) && [key.slice(prefix.length), it]);
const unlessEmpty = (object) => (Object.values(object).some((it) => it !== undefined) ? object : undefined);

/** Texts by plural category, without those that `other` stands for. */
function plurals(object, prefix) {
  const all = map(prefixed(object, `${prefix}-count-`), (count, text) => !count.includes("-") && [count, text]);
  return unlessEmpty(map(all, (count, text) => (count === "other" || text !== all.other) && [count, text]));
}

function numbers(locale) {
  const all = main("numbers", locale, "numbers").numbers;
  const entries = { numberingSystem: all.defaultNumberingSystem };
  for (const [system, symbols] of Object.entries(prefixed(all, "symbols-numberSystem-"))) {
    const [decimal, percent, currency, misc] = [
      "decimalFormats",
      "percentFormats",
      "currencyFormats",
      "miscPatterns",
    ].map((name) => ({ ...all[`${name}-numberSystem-latn`], ...all[`${name}-numberSystem-${system}`] }));
    const { list, perMille, superscriptingExponent, timeSeparator, ...used } = plain(symbols);
    entries[`numbers/${system}`] = {
      symbols: used,
      minimumGrouping: Number(all.minimumGroupingDigits),
      decimal: decimal.standard,
      percent: percent.standard,
      currency: currency.standard,
      accounting: currency.accounting,
      currencyName: plurals(currency, "unitPattern"),
      range: misc.range,
    };
    const compact = {
      short: decimal.short.decimalFormat,
      long: decimal.long.decimalFormat,
      currency: currency.short.standard,
    };
    for (const [name, patterns] of Object.entries(compact)) {
      const byMagnitude = Array.from({ length: 20 }, (_, power) => plurals(patterns, `1${"0".repeat(power)}`));
      entries[`compact/${system}/${name}`] = byMagnitude.slice(0, byMagnitude.findLastIndex(Boolean) + 1);
    }
  }
  return entries;
}

function currencies(locale, usual, inherited) {
  const all = main("numbers", locale, "currencies").numbers.currencies;
  const symbols = (code, { symbol, "symbol-alt-narrow": narrow, pattern, decimal, group }) => {
    // In ICU, a currency's own pattern is inherited with the separators of the locale that defines it.
    const separators =
      pattern && (inherited[`currency/${code}`]?.pattern === pattern ? inherited[`currency/${code}`] : usual);
    [decimal, group] = [decimal ?? separators?.decimal, group ?? separators?.group];
    return unlessEmpty({ symbol: symbol === code ? undefined : symbol, narrow, pattern, decimal, group });
  };
  const names = (it) =>
    map(plurals(it, "displayName"), (count, name) => (count !== "other" || name !== it.displayName) && [count, name]);
  return {
    ...map(all, (code, it) => [`currency/${code}`, symbols(code, it)]),
    ...map(all, (code, it) => [`currencyName/${code}`, unlessEmpty({ name: it.displayName, ...names(it) })]),
  };
}

function units(locale) {
  const all = main("units", locale, "units").units;
  const ofWidth = (width) => ({
    [`per/${width}`]: all[width].per.compoundUnitPattern,
    ...map(all[width], (key, it) => {
      const unit = key.slice(key.indexOf("-") + 1);
      const forms = plurals(it, "unitPattern");
      const allowed = forms && unit.split("-per-").every((part) => UNITS.includes(part));
      return allowed && [`unit/${width}/${unit}`, { ...forms, per: it.perUnitPattern }];
    }),
  });
  return Object.assign(...["long", "short", "narrow"].map(ofWidth));
}

/** Skeletons with their patterns. Those that a locale does not inherit come first, and so win a tie. */
function skeletons(formats, inherited = []) {
  const all = Object.entries(plain(formats)).filter(([skeleton]) => !/[QwW]/.test(skeleton));
  const rank = (format) => inherited.findIndex((other) => `${other}` === `${format}`);
  return all
    .map(([skeleton, pattern]) => [skeleton, pattern._value ?? pattern])
    .sort((a, b) => rank(a) - rank(b) || (a[0] < b[0] ? -1 : 1));
}

/** Another calendar has its own months, eras and patterns for dates, and the rest in common with the Gregorian one. */
function merged(gregorian, generic, { months, eras, dateFormats, dateTimeFormats }) {
  const availableFormats = { ...generic.dateTimeFormats.availableFormats, ...dateTimeFormats.availableFormats };
  return {
    ...gregorian,
    months,
    eras,
    dateFormats,
    dateTimeFormats: { ...gregorian.dateTimeFormats, availableFormats },
  };
}

function calendar(name, data, fields, symbols, inherited) {
  const names = (contexts, context) =>
    [...WIDTHS, "short"].flatMap((width) =>
      contexts[context][width] ? [Object.values(contexts[context][width])] : [],
    );
  // Null stands for a pattern whose fields have numbering systems of their own.
  const styles = (formats) => STYLES.map((style) => (typeof formats[style] === "string" ? formats[style] : null));
  const { availableFormats, appendItems } = data.dateTimeFormats;
  const glue = styles({ ...data.dateTimeFormats, ...data["dateTimeFormats-atTime"]?.standard });
  const byLetter = {
    G: ["eraAbbr", "eraNames", "eraNarrow"].map((width) => Object.values(plain(data.eras[width]))),
    M: names(data.months, "format"),
    L: names(data.months, "stand-alone"),
    E: names(data.days, "format"),
    c: names(data.days, "stand-alone"),
    a: WIDTHS.map((width) => plain(data.dayPeriods.format[width])),
  };
  const append = ([letter, item, field]) => [
    letter,
    (appendItems[item] ?? "{0} ├{2}: {1}┤").replace("{2}", `'${fields[field].displayName}'`),
  ];
  return {
    ...map(byLetter, (letter, it) => [`names/${name}/${letter}`, it]),
    [`styles/${name}`]: { date: styles(data.dateFormats), time: styles(data.timeFormats), glue },
    [`skeletons/${name}`]: {
      formats: skeletons(availableFormats, inherited["skeletons/gregory"]?.formats),
      append: { ...Object.fromEntries(APPENDED.map(append)), S: "{0} ├'F14': {1}┤" },
      decimal: symbols.decimal,
    },
  };
}

function dates(locale, symbols, inherited) {
  const [language, , region] = likely(locale).split("-");
  const { fields } = main("dates", locale, "dateFields").dates;
  const { gregorian } = main("dates", locale, "ca-gregorian").dates.calendars;
  const { generic } = main("dates", locale, "ca-generic").dates.calendars;
  const usual = (calendarPreferences[region] ?? ["gregorian"])[0];
  const other = usual !== "gregorian" && main(`cal-${usual}`, locale, `ca-${usual}`)?.dates.calendars[usual];
  const hours = timeData[`${language}-${region}`] ?? timeData[region] ?? timeData["001"];
  const periods = dayPeriodRules[locale] ?? dayPeriodRules[language];
  const hourOf = (time) => time && Number.parseInt(time, 10);
  return {
    dates: { calendar: usual === "gregorian" ? "gregory" : usual, hour: hours._preferred },
    dayPeriods: map(periods, (name, { _at, _from, _before }) => [name, [hourOf(_at ?? _from), hourOf(_at ?? _before)]]),
    ...calendar("gregory", gregorian, fields, symbols, inherited),
    ...(other && calendar(usual, merged(gregorian, generic, other), fields, symbols, inherited)),
    ...map(fields, (name, it) => {
      const [past, future] = ["past", "future"].map((way) =>
        plurals(it[`relativeTime-type-${way}`], "relativeTimePattern"),
      );
      const wanted = /^(year|quarter|month|week|day|hour|minute|second)\b/.test(name);
      return wanted && [`relative/${name}`, { past, future, ...prefixed(it, "relative-type-") }];
    }),
  };
}

function zoneNames(locale) {
  const { zone, metazone, hourFormat, gmtFormat, regionFormat, fallbackFormat } = main("dates", locale, "timeZoneNames")
    .dates.timeZoneNames;
  const kinds = (it) => it && [it.standard, it.daylight, it.generic].map((name) => (name === "∅∅∅" ? undefined : name));
  const names = (it) => unlessEmpty({ long: kinds(it.long), short: kinds(it.short) });
  const zones = Object.fromEntries(zonesIn(zone));
  return {
    zoneFormats: { hourFormat, gmtFormat, regionFormat, fallbackFormat },
    ...map({ ...zones, ...metazone }, (name, it) => [`zoneName/${name}`, names(it)]),
    // The names of cities in every language would add a sixth to the file.
    ...(/^en\b/.test(locale) && map(zones, (name, it) => [`city/${name}`, it.exemplarCity])),
  };
}

function displayNames(locale) {
  const part = (file, key = file) => main("localenames", locale, file)?.localeDisplayNames[key];
  const named = (type, file) =>
    map(
      part(file),
      (code, name) => !/-alt-(?!short)|-menu-/.test(code) && [`${type}/${code.replace("-alt-", "/")}`, name],
    );
  return {
    localePatterns: part("localeDisplayNames", "localeDisplayPattern"),
    ...named("language", "languages"),
    ...named("region", "territories"),
    ...named("script", "scripts"),
  };
}

/** `inherited` has the entries of its parent. */
export function entriesOf(locale, inherited) {
  const numberEntries = numbers(locale);
  const { symbols } = numberEntries[`numbers/${numberEntries.numberingSystem}`];
  return {
    lacking: false,
    ...numberEntries,
    ...currencies(locale, symbols, inherited),
    ...units(locale),
    ...dates(locale, symbols, inherited),
    ...zoneNames(locale),
    ...displayNames(locale),
    ...map(main("misc", locale, "listPatterns").listPatterns, (key, it) => [
      key.replace("listPattern-type-", "list/"),
      it,
    ]),
  };
}
