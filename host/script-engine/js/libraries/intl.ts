/** The members of `Intl` that no `toLocale…` method needs. */
import { CALENDAR_NAMES } from "../intl/calendars.ts";
import { find, SHARED } from "../intl/data.ts";
import * as names from "../intl/display-names.ts";
import { canonicalList, service } from "../intl/locales.ts";
import * as phrases from "../intl/phrases.ts";
import * as segmenter from "../intl/segmenter.ts";

export { Locale } from "../intl/locale.ts";
export const DisplayNames = service("DisplayNames", names.DisplayNames);
export const ListFormat = service("ListFormat", phrases.ListFormat);
export const PluralRules = service("PluralRules", phrases.PluralRules);
export const RelativeTimeFormat = service("RelativeTimeFormat", phrases.RelativeTimeFormat);
export const Segmenter = service("Segmenter", segmenter.Segmenter);

export const getCanonicalLocales = (locales: unknown): string[] => canonicalList(locales);

export function supportedValuesOf(value: unknown): string[] {
  const key = `${value}`;
  if (key === "calendar") return [...CALENDAR_NAMES];
  if (key === "collation") return [...host.library("intl-text").collationNames];
  const values = find(SHARED, "values", key);
  if (!values) throw new RangeError(`Invalid key : ${key}`);
  return values;
}
