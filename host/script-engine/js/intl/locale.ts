/** `Intl.Locale`. */
import { find, get, lacks, SHARED } from "./data.ts";
import { type Keywords, Resolved, rewrite, split, subtags, withKeywords } from "./locales.ts";
import { Options } from "./options.ts";

const HOUR_CYCLES: Record<string, string> = { K: "h11", h: "h12", H: "h23", k: "h24" };

export class Locale {
  #tag: string;
  #base: string;
  #keywords: Keywords;

  constructor(tag: unknown, values?: unknown) {
    if (typeof tag !== "string" && Object(tag) !== tag) {
      throw new TypeError("First argument to Intl.Locale constructor can't be empty or missing");
    }
    const options = new Options("Intl.Locale", values);
    const { base, keywords, others } = split(rewrite(`${tag}`));
    const given = subtags(base);
    const subtag = (name: "language" | "script" | "region", form: RegExp): string[] => {
      const value = options.text(name) ?? given[name];
      if (value !== undefined && !form.test(value)) throw new RangeError("Incorrect locale information provided");
      return value ? [value] : [];
    };
    const start = [
      subtag("language", /^([a-z]{2,3}|[a-z]{5,8})$/i),
      subtag("script", /^[a-z]{4}$/i),
      subtag("region", /^([a-z]{2}|\d{3})$/i),
    ];
    const changed = {
      ...keywords,
      ca: options.keyword("calendar") ?? keywords.ca,
      co: options.keyword("collation") ?? keywords.co,
      hc: options.choice("hourCycle", Object.values(HOUR_CYCLES)) ?? keywords.hc,
      kf: options.choice("caseFirst", ["upper", "lower", "false"]) ?? keywords.kf,
      kn: options.flag("numeric")?.toString() ?? keywords.kn,
      nu: options.keyword("numberingSystem") ?? keywords.nu,
    };
    this.#tag = rewrite(withKeywords(start.flat().join("-") + given.variants, changed) + others);
    ({ base: this.#base, keywords: this.#keywords } = split(this.#tag));
  }

  toString(): string {
    return this.#tag;
  }

  maximize(): Locale {
    return new Locale(rewrite(this.#tag, "maximal"));
  }

  minimize(): Locale {
    return new Locale(rewrite(this.#tag, "minimal"));
  }

  get language(): string | undefined {
    return subtags(this.#base).language;
  }

  get script(): string | undefined {
    return subtags(this.#base).script;
  }

  get region(): string | undefined {
    return subtags(this.#base).region;
  }

  get baseName(): string {
    return this.#base;
  }

  get calendar(): string | undefined {
    return this.#keywords.ca;
  }

  get caseFirst(): string | undefined {
    return this.#keywords.kf;
  }

  get collation(): string | undefined {
    return this.#keywords.co;
  }

  get hourCycle(): string | undefined {
    return this.#keywords.hc;
  }

  get numeric(): boolean {
    return this.#keywords.kn === "";
  }

  get numberingSystem(): string | undefined {
    return this.#keywords.nu;
  }

  get hourCycles(): string[] {
    return [this.#keywords.hc ?? HOUR_CYCLES[get(new Resolved(this.#base).name, "dates").hour]];
  }

  get numberingSystems(): string[] {
    return [this.#keywords.nu ?? get(new Resolved(this.#base).name, "numberingSystem")];
  }

  get textInfo(): object {
    return { direction: get(SHARED, "rightToLeft").includes(this.maximize().script ?? "") ? "rtl" : "ltr" };
  }

  get weekInfo(): object {
    if (this.#keywords.fw || this.#keywords.rg || this.#keywords.ca === "iso8601") lacks(`weekInfo for ${this.#tag}`);
    return find(SHARED, "week", this.maximize().region ?? "") ?? get(SHARED, "week", "001");
  }

  get calendars(): never {
    return lacks("Locale's calendars");
  }

  get collations(): never {
    return lacks("Locale's collations");
  }

  get timeZones(): never {
    return lacks("Locale's timeZones");
  }
}

Object.defineProperty(Locale.prototype, Symbol.toStringTag, { value: "Intl.Locale", configurable: true });
