/** `Intl` and the methods that take a locale. QuickJS's own ignore it. */
import { define, defineLazily } from "../core/define.ts";
import "./date.ts";
import "./regexp.ts";
import "./sort.ts";

const intl = Object.defineProperty({}, Symbol.toStringTag, { value: "Intl", configurable: true });
define(globalThis, { Intl: intl });
defineLazily("intl", ["getCanonicalLocales", "supportedValuesOf", "Locale", "DisplayNames", "Segmenter"], intl);
defineLazily("intl", ["ListFormat", "PluralRules", "RelativeTimeFormat"], intl);
defineLazily("intl-date", ["DateTimeFormat"], intl);
defineLazily("intl-number", ["NumberFormat"], intl);
defineLazily("intl-text", ["Collator"], intl);

for (const { prototype } of [Number, BigInt]) {
  const read: () => number | bigint = prototype.valueOf;
  define(prototype, {
    toLocaleString(locales?: unknown, options?: unknown): string {
      return host.library("intl-number").format(read.call(this), locales, options);
    },
  });
}

const { getTime } = Date.prototype;
define(Date.prototype, {
  toLocaleString(locales?: unknown, options?: unknown): string {
    return host.library("intl-date").format("any", getTime.call(this), locales, options);
  },
  toLocaleDateString(locales?: unknown, options?: unknown): string {
    return host.library("intl-date").format("date", getTime.call(this), locales, options);
  },
  toLocaleTimeString(locales?: unknown, options?: unknown): string {
    return host.library("intl-date").format("time", getTime.call(this), locales, options);
  },
});

/** Throws for null and undefined, as every method of strings does. */
const { concat } = String.prototype;
const VARIANT = 3;
define(String.prototype, {
  localeCompare(other: unknown, locales?: unknown, options?: unknown): number {
    const text = typeof this === "string" ? this : concat.call(this);
    if (locales === undefined && options === undefined) return host.collate("en", VARIANT, false, text, `${other}`);
    return host.library("intl-text").comparer(locales, options)(text, other);
  },
  toLocaleLowerCase(locales?: unknown): string {
    const text = concat.call(this);
    return locales === undefined ? text.toLowerCase() : host.library("intl-text").changeCase(text, false, locales);
  },
  toLocaleUpperCase(locales?: unknown): string {
    const text = concat.call(this);
    return locales === undefined ? text.toUpperCase() : host.library("intl-text").changeCase(text, true, locales);
  },
});

type Localised = { toLocaleString(locales: unknown, options: unknown): string } | undefined;

for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  define(prototype, {
    toLocaleString(this: ArrayLike<Localised>, locales?: unknown, options?: unknown): string {
      return Array.from(this, (item) => item?.toLocaleString(locales, options)).join();
    },
  });
}
