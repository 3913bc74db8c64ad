/** The date and time of day in each calendar that is some locale's own. */
import { lacks } from "./data.ts";

/** Eras, months and weekdays count from 0, as their names are listed. */
export interface Moment {
  /** Milliseconds since 1970 in UTC, and since the local midnight. */
  time: number;
  ofDay: number;
  era: number;
  year: number;
  month: number;
  day: number;
  weekday: number;
}

type Calendar = (days: number) => [era: number, year: number, month: number, day: number];

export const CALENDAR_NAMES = (
  "buddhist chinese coptic dangi ethioaa ethiopic gregory hebrew indian islamic islamic-civil islamic-rgsa " +
  "islamic-tbla islamic-umalqura iso8601 japanese persian roc"
).split(" ");

const DAY = 86_400_000;
/** The days of 400 years, after which the Gregorian calendar repeats itself. */
const CYCLE = 146_097;
const PERSIAN_EPOCH = -492_268;

const gregory: Calendar = (days) => {
  // A local date can lie just outside the range of `Date`.
  const date = new Date((days % CYCLE) * DAY);
  const year = date.getUTCFullYear() + 400 * Math.trunc(days / CYCLE);
  return [year > 0 ? 1 : 0, year > 0 ? year : 1 - year, date.getUTCMonth(), date.getUTCDate()];
};

const buddhist: Calendar = (days) => {
  const [era, year, month, day] = gregory(days);
  if (era === 0 || year < 1583) lacks("the buddhist calendar before 1583");
  return [0, year + 543, month, day];
};

/** By the cycle of 33 years, which holds until its year 1502. */
const persian: Calendar = (days) => {
  const year = 1 + Math.floor((33 * (days - PERSIAN_EPOCH) + 3) / 12_053);
  if (year < 1 || year > 1501) lacks("the persian calendar outside its years 1 to 1501");
  const ofYear = days - PERSIAN_EPOCH - 365 * (year - 1) - Math.floor((8 * year + 21) / 33);
  const month = Math.floor(ofYear < 216 ? ofYear / 31 : (ofYear - 6) / 30);
  return [0, year, month, ofYear - 30 * month - Math.min(month, 6) + 1];
};

const CALENDARS: Record<string, Calendar> = { gregory, buddhist, persian };

export function momentOf(calendar: string, time: number, offset: number): Moment {
  const local = time + offset * 1000;
  const days = Math.floor(local / DAY);
  const date = CALENDARS[calendar](days);
  const weekday = (((days + 4) % 7) + 7) % 7;
  return { time, ofDay: local - days * DAY, era: date[0], year: date[1], month: date[2], day: date[3], weekday };
}
