/** Time zones and their names, as UTS #35 describes under "Using Time Zone Names". */
import { fill, find, get, lacks, SHARED, type Zone } from "./data.ts";
import { rewrite, subtags } from "./locales.ts";

const [STANDARD, DAYLIGHT, GENERIC] = [0, 1, 2];
/** A zone that is on standard time this many days before and after has no use for a generic name. */
const SEASONS = [-184, -92, 0, 92, 184];
const DAY = 86_400_000;

export const UTC: Zone = { id: "Etc/UTC", primary: false, metazones: [] };

export function zoneNamed(name: string): Zone {
  if (/^(utc|gmt|gmt[+-]?0|etc\/gmt)$/i.test(name)) return UTC;
  const zone = find(SHARED, "zone", name.toLowerCase());
  if (!zone) throw new RangeError(`Invalid time zone specified: ${name}`);
  return zone;
}

export const offsetOf = (zone: string, time: number): [seconds: number, daylight: boolean] =>
  zone === UTC.id ? [0, false] : host.zoneOffset(zone, Math.floor(time / 1000));

export class ZoneNamer {
  #locale: string;
  #zone: Zone;
  #width: "long" | "short";
  #digits: (text: string) => string;
  #formats;
  #names = new Map<string, (string | null)[]>();

  constructor(locale: string, zone: Zone, width: "long" | "short", digits: (text: string) => string) {
    [this.#locale, this.#zone, this.#width, this.#digits] = [locale, zone, width, digits];
    this.#formats = get(locale, "zoneFormats");
  }

  #name(owner: string | undefined, kind: number): string | undefined {
    if (!owner) return undefined;
    if (!this.#names.has(owner)) this.#names.set(owner, find(this.#locale, "zoneName", owner)?.[this.#width] ?? []);
    return this.#names.get(owner)?.[kind] ?? undefined;
  }

  #metazone(time: number): string | undefined {
    return this.#zone.metazones.find(({ from, to }) => from <= time && time < to)?.name;
  }

  #city(): string {
    const { id } = this.#zone;
    if (!/^en\b/.test(this.#locale)) lacks(`a generic name for the time zone ${id} in ${this.#locale}`);
    return find(this.#locale, "city", id) ?? id.slice(id.lastIndexOf("/") + 1).replaceAll("_", " ");
  }

  #country(region: string): string {
    return find(this.#locale, "region", region) ?? region;
  }

  /** Such as "GMT-5". */
  offset(time: number): string {
    const [offset] = offsetOf(this.#zone.id, time);
    const [size, long] = [Math.abs(offset), this.#width === "long"];
    const two = (number: number): string => `${Math.floor(number)}`.padStart(2, "0");
    const pattern = this.#formats.hourFormat.split(";")[offset < 0 ? 1 : 0];
    const text = pattern.replace(/H+(.*)mm(.*)/, (_, colon, end) => {
      const hours = long ? two(size / 3600) : `${Math.floor(size / 3600)}`;
      if (!long && size % 3600 === 0) return hours;
      return hours + colon + two((size / 60) % 60) + (size % 60 ? colon + two(size % 60) : "") + end;
    });
    return fill(this.#formats.gmtFormat, this.#digits(text));
  }

  /** Such as "Eastern Standard Time". */
  specific(time: number): string {
    const kind = offsetOf(this.#zone.id, time)[1] ? DAYLIGHT : STANDARD;
    return this.#name(this.#zone.id, kind) ?? this.#name(this.#metazone(time), kind) ?? this.offset(time);
  }

  /** Such as "Eastern Time". */
  generic(time: number): string {
    const { id, region, primary } = this.#zone;
    const name = this.#name(id, GENERIC) ?? this.#genericOfMetazone(time);
    if (name || !region) return name ?? this.offset(time);
    return fill(this.#formats.regionFormat, primary ? this.#country(region) : this.#city());
  }

  #genericOfMetazone(time: number): string | undefined {
    const [{ id, region = "" }, metazone] = [this.#zone, this.#metazone(time)];
    if (!metazone) return undefined;
    const name = this.#name(metazone, GENERIC);
    const standard = this.#name(id, STANDARD) ?? this.#name(metazone, STANDARD);
    if (standard && standard !== name && SEASONS.every((days) => !offsetOf(id, time + days * DAY)[1])) return standard;
    const zones = get(SHARED, "metazone", metazone);
    const usual = zones[subtags(rewrite(this.#locale, "maximal")).region ?? ""] ?? zones["001"];
    if (!name || `${offsetOf(usual, time)}` === `${offsetOf(id, time)}`) return name;
    const place = (zones[region] ?? zones["001"]) === id ? this.#country(region) : this.#city();
    return fill(this.#formats.fallbackFormat, place, name);
  }
}
