const format = (locale, options, ...values) => values.map(new Intl.NumberFormat(locale, options).format);
const money = (currency, more) => ({ style: "currency", currency, ...more });
const failure = (make) => {
  try {
    return make();
  } catch (error) {
    return `${error.name}: ${error.message}`;
  }
};

export default () => ({
  plain: [1234567.891, -0, NaN, -Infinity, 1e21, 1e-7, 12345678901234567890n].map((it) => it.toLocaleString()),
  locales: ["de", "fr", "es", "de-CH", "en-IN", "ar-EG", "fa", "xx", "default"].map((it) =>
    (-1234567.5).toLocaleString(it),
  ),
  fewDigitsAreNotGrouped: format("es", {}, 1234, 12345),
  strings: format("en", { maximumFractionDigits: 20 }, "0.12345678901234567891", " 12 ", "0x10", "twelve"),
  percent: ["en", "de", "tr"].map((it) => format(it, { style: "percent", minimumFractionDigits: 1 }, 0.256, -1)),
  currencies: ["USD", "EUR", "JPY", "KWD", "CHF"].map((it) =>
    ["en", "de", "nl", "ja"].map((locale) => format(locale, money(it), -1234.5)),
  ),
  currencyDisplays: ["code", "name", "narrowSymbol"].map((currencyDisplay) =>
    format("en", money("CAD", { currencyDisplay }), 1, 2),
  ),
  currencyOfARegion: ["en-DE", "tr-TR", "pt-CV"].map((it) =>
    format(it, money("USD", { currencySign: "accounting" }), -1234.5),
  ),
  accounting: format("en", money("USD", { currencySign: "accounting" }), -5, 5),
  compact: ["en", "de", "ja", "en-IN"].map((it) =>
    format(it, { notation: "compact" }, 999, 1234, 12345, 999999, 1.5e9),
  ),
  compactLong: ["fr", "ru"].map((it) =>
    format(it, { notation: "compact", compactDisplay: "long" }, 1000, 2000, 5e6, 1.2e6),
  ),
  compactMoney: format("en", money("USD", { notation: "compact" }), -1234567),
  exponents: ["scientific", "engineering"].map((notation) => format("en", { notation }, 12345, 0.00012, 0)),
  units: ["megabyte", "kilometer-per-hour", "gram-per-acre", "celsius"].map((unit) =>
    ["long", "short", "narrow"].map((unitDisplay) => format("en", { style: "unit", unit, unitDisplay }, 1, 2.5)),
  ),
  modes: ["ceil", "floor", "expand", "trunc", "halfCeil", "halfFloor", "halfExpand", "halfTrunc", "halfEven"].map(
    (roundingMode) => format("en", { roundingMode, maximumFractionDigits: 0 }, -2.5, -0.1, 0.5, 1.5, 2.6).join(" "),
  ),
  digits: [
    format("en", { maximumFractionDigits: 2 }, 1.005, 0.999),
    format("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 }, 0, 1, 9.999, 123456),
    format("en", { minimumIntegerDigits: 5, useGrouping: false }, 7),
    format("en", money("CHF", { roundingIncrement: 5 }), 1.02, 1.025),
    format("en", money("USD", { trailingZeroDisplay: "stripIfInteger" }), 3, 3.1),
  ],
  signs: ["always", "never", "exceptZero", "negative"].map((signDisplay) =>
    format("en", { signDisplay }, -1, -0, 0, 1),
  ),
  parts: new Intl.NumberFormat("fr", money("EUR")).formatToParts(-1234.5),
  resolved: Intl.NumberFormat("en-u-nu-deva", money("usd")).resolvedOptions(),
  arrays: [
    [1234.5, null, [5000]].toLocaleString("de"),
    Float64Array.of(0.5).toLocaleString("en", { style: "percent" }),
  ],
  changedOptions: ((options) =>
    [1, 2].map((digits) => (1).toLocaleString("en", Object.assign(options, { minimumFractionDigits: digits }))))({}),
  failures: [
    ["en_US"],
    ["en", { style: "currency" }],
    ["en", { style: "x" }],
    ["en", { maximumFractionDigits: 99 }],
  ].map((it) => failure(() => new Intl.NumberFormat(...it))),
});
