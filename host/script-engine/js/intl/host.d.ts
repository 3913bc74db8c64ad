/** What src/intl offers. wit/intl/intl.wit describes all but the first two; an enum is passed as its case's index. */
interface Host {
  parseDate(text: string): number;
  sort(array: unknown[], count: number, compare: (a: unknown, b: unknown) => number): void;
  lookup(locale: string, key: string): string | undefined;
  datePattern(locale: string, calendar: string, skeleton: string): string;
  zoneOffset(zone: string, time: number): [seconds: number, daylight: boolean];
  rewriteTag(tag: string, form: number): string | undefined;
  collate(locale: string, sensitivity: number, ignorePunctuation: boolean, left: string, right: string): number;
  changeCase(locale: string, upper: boolean, text: string): string;
  segments(granularity: number, text: string): number[];
}

interface Libraries {
  intl: typeof import("../libraries/intl.ts");
  "intl-date": typeof import("../libraries/intl-date.ts");
  "intl-number": typeof import("../libraries/intl-number.ts");
  "intl-text": typeof import("../libraries/intl-text.ts");
}
