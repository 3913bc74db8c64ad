/** Turns a date pattern, in the letters of UTS #35, into functions that write its fields. */
import type { Moment } from "./calendars.ts";
import { get, lacks, type Zone } from "./data.ts";
import { ZoneNamer } from "./zones.ts";

export interface Field {
  type: string;
  write: (moment: Moment) => string;
}

export interface Setting {
  locale: string;
  calendar: string;
  zone: Zone;
  digits: (text: string) => string;
}

/** A run of one letter, or the text between two such. */
export const PIECES = /([a-zA-Z])\1*|(?:'[^']*'|[^a-zA-Z'])+/g;
const HOUR = 3_600_000;

const hourOf = (moment: Moment): number => Math.floor(moment.ofDay / HOUR);
const halfOf = (moment: Moment): string => (moment.ofDay < 12 * HOUR ? "am" : "pm");

/** The period of the day, such as "morning1". `unit` is the smallest that the pattern shows, in milliseconds. */
function periodOf(periods: [string, [number, number]][], unit: number, moment: Moment): string {
  const hour = hourOf(moment);
  if (hour === 12 && moment.ofDay % HOUR < unit && periods.some(([name]) => name === "noon")) return "noon";
  const holds = ([from, to]: number[]): boolean => (from <= to ? from <= hour && hour < to : from <= hour || hour < to);
  return periods.find(([, hours]) => holds(hours))?.[0] ?? halfOf(moment);
}

function fieldOf(run: string, pattern: string, { locale, calendar, zone, digits }: Setting): Field {
  const { 0: letter, length } = run;
  const number = (type: string, read: (moment: Moment) => number): Field => ({
    type,
    write: (moment) => digits(`${read(moment)}`.padStart(length, "0")),
  });
  const name = (type: string, list: string, read: (moment: Moment) => string | number): Field => {
    const names = get(locale, "names", `${calendar}/${list}`)[Math.max(0, length - 3)];
    return { type, write: (moment) => names[read(moment)] ?? (names[halfOf(moment)] as string) };
  };
  const zoneName = (form: "specific" | "generic" | "offset"): Field => {
    const namer = new ZoneNamer(locale, zone, length < 4 ? "short" : "long", digits);
    return { type: "timeZoneName", write: (moment) => namer[form](moment.time) };
  };
  switch (letter) {
    case "G":
      return name("era", "G", (moment) => moment.era);
    case "y":
      return number("year", (moment) => (length === 2 ? moment.year % 100 : moment.year));
    case "M":
    case "L":
      return length < 3
        ? number("month", (moment) => moment.month + 1)
        : name("month", letter, (moment) => moment.month);
    case "d":
      return number("day", (moment) => moment.day);
    case "E":
    case "c":
      return name("weekday", letter, (moment) => moment.weekday);
    case "a":
      return name("dayPeriod", "a", halfOf);
    case "B": {
      const letters = pattern.replace(/'[^']*'/g, "");
      const unit = letters.includes("s") ? 1000 : letters.includes("m") ? 60_000 : HOUR;
      const periods = Object.entries(get(locale, "dayPeriods"));
      return name("dayPeriod", "a", (moment) => periodOf(periods, unit, moment));
    }
    case "h":
      return number("hour", (moment) => hourOf(moment) % 12 || 12);
    case "H":
      return number("hour", hourOf);
    case "K":
      return number("hour", (moment) => hourOf(moment) % 12);
    case "k":
      return number("hour", (moment) => hourOf(moment) || 24);
    case "m":
      return number("minute", (moment) => Math.floor(moment.ofDay / 60_000) % 60);
    case "s":
      return number("second", (moment) => Math.floor(moment.ofDay / 1000) % 60);
    case "S":
      return number("fractionalSecond", (moment) => Math.floor((moment.ofDay % 1000) / 10 ** (3 - length)));
    case "z":
      return zoneName("specific");
    case "v":
      return zoneName("generic");
    case "O":
      return zoneName("offset");
    default:
      return lacks(`the field ${run} of the date pattern "${pattern}" in ${locale}`);
  }
}

export function fieldsOf(pattern: string, setting: Setting): Field[] {
  return (pattern.match(PIECES) ?? []).map((piece) => {
    if (/^[a-z]/i.test(piece)) return fieldOf(piece, pattern, setting);
    const text = piece.replace(/''?/g, (quotes) => quotes.slice(1));
    return { type: "literal", write: () => text };
  });
}
