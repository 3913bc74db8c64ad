const date = new Date("2024-03-04T15:05:07.089Z");
const midnight = new Date("2024-07-01T00:00:00Z");
const LOCALES = ["en-US", "en-GB", "en-CA", "de", "fr", "ru", "sv", "ja", "zh-TW", "ko", "ar-EG", "th", "fa"];
const each = (options, at = date) => LOCALES.map((locale) => new Intl.DateTimeFormat(locale, options).format(at));
const failure = (make) => {
  try {
    return make();
  } catch (error) {
    return `${error.name}: ${error.message}`;
  }
};

// A formatter that is made at the top level must work in every execution.
const inBerlin = new Intl.DateTimeFormat("de", { dateStyle: "medium", timeStyle: "long", timeZone: "Europe/Berlin" });

export default () => ({
  methods: LOCALES.map((it) => [date.toLocaleString(it), date.toLocaleDateString(it), date.toLocaleTimeString(it)]),
  names: each({ weekday: "long", year: "numeric", month: "long", day: "numeric" }),
  monthAlone: each({ month: "long" }),
  twoDigits: each({ year: "2-digit", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit" }),
  fraction: each({ hour: "numeric", minute: "numeric", second: "numeric", fractionalSecondDigits: 2 }),
  fieldsWithoutAPattern: date.toLocaleDateString("en", { year: "numeric", day: "numeric" }),
  styles: ["full", "long", "medium", "short"].map((style) => each({ dateStyle: style, timeStyle: style })),
  hours: [
    { hour12: false },
    { hour12: true },
    { hourCycle: "h23" },
    { hourCycle: "h11" },
    { timeStyle: "short", hour12: false },
  ].map((options) => ["en", "de"].map((locale) => midnight.toLocaleTimeString(locale, options))),
  periods: [3, 12, 15, 22].map((hour) =>
    new Date(hour * 3_600_000).toLocaleTimeString("en", { hour: "numeric", dayPeriod: "long" }),
  ),
  zoneNames: ["America/New_York", "Europe/London", "Asia/Kolkata", "America/Phoenix", "UTC"].map((timeZone) =>
    ["short", "long", "shortOffset", "longOffset", "shortGeneric", "longGeneric"].map((timeZoneName) =>
      midnight.toLocaleTimeString("en", { timeZone, timeZoneName, hour: "numeric" }),
    ),
  ),
  zones: ["asia/kolkata", "US/Pacific", "PST", "GMT", "Etc/GMT+5"].map(
    (timeZone) => Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone,
  ),
  farTimes: [-8.64e15, -1e14, -3e12, 8.64e15].map((time) =>
    new Date(time).toLocaleString("en", { era: "short", timeZone: "America/New_York" }),
  ),
  topLevel: [inBerlin.format(date), inBerlin.format(midnight)],
  parts: new Intl.DateTimeFormat("en", { dateStyle: "short", timeStyle: "short" }).formatToParts(date),
  resolved: [
    Intl.DateTimeFormat().resolvedOptions(),
    Intl.DateTimeFormat("de", { hour: "numeric", minute: "numeric", month: "short" }).resolvedOptions(),
  ],
  readBack: new Date(date.toLocaleString("en-US", { timeZone: "Asia/Tokyo" })),
  invalid: [new Date(NaN).toLocaleString(), failure(() => inBerlin.format(NaN))],
  failures: [{ timeZone: "Mars/Olympus" }, { dateStyle: "long", hour: "numeric" }].map((it) =>
    failure(() => new Intl.DateTimeFormat("en", it)),
  ),
});
