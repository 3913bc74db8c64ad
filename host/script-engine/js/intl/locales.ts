/** Language tags, and the choice of a locale from those that a script asks for. */
import { find, get, lacks, SHARED } from "./data.ts";
import { Options } from "./options.ts";

const DEFAULT = "en-US";
const FORMS = ["canonical", "maximal", "minimal"] as const;

export type Keywords = Record<string, string | undefined>;

export function rewrite(tag: string, form: (typeof FORMS)[number] = "canonical"): string {
  // ICU4X refuses languages of five letters or more, and "default" is one in common use.
  const long = /^[a-z]{5,8}(?=-|$)/i.exec(tag)?.[0];
  const result = long
    ? host.rewriteTag(tag.toWellFormed().replace(long, "und"), 0)?.replace("und", long.toLowerCase())
    : host.rewriteTag(tag.toWellFormed(), FORMS.indexOf(form));
  if (result === undefined) throw new RangeError("Incorrect locale information provided");
  return result;
}

/** A canonical tag's language, script, region and variants; the keywords of its `-u-`; and its other extensions. */
export function split(tag: string): { base: string; keywords: Keywords; others: string } {
  const [, base, extensions, secret] = /^(.*?)((?:-[^x](?:-\w{2,8})+)*)(-x-.*)?$/.exec(tag) as string[];
  const unicode = /-u(?:-\w{2,8})+/.exec(extensions)?.[0] ?? "";
  const keywords: Keywords = {};
  if (unicode)
    for (const [, key, value] of unicode.matchAll(/-(\w\w)\b((?:-\w{3,8})*)/g)) keywords[key] = value.slice(1);
  return { base, keywords, others: extensions.replace(unicode, "") + (secret ?? "") };
}

export function withKeywords(base: string, keywords: Keywords): string {
  const keys = Object.keys(keywords).filter((key) => keywords[key] !== undefined);
  return keys
    .sort()
    .reduce((tag, key) => `${tag}-${key}${keywords[key] && `-${keywords[key]}`}`, keys.length ? `${base}-u` : base);
}

export function subtags(tag: string): { language: string; script?: string; region?: string; variants: string } {
  const [, language, script, region, variants] = /^(\w+)(?:-([A-Z][a-z]{3}))?(?:-([A-Z]{2}|\d{3})\b)?(.*)/.exec(
    tag,
  ) as string[];
  return { language, script, region, variants };
}

export function canonicalList(locales: unknown): string[] {
  if (locales === undefined) return [];
  if (locales === null) throw new TypeError("Incorrect locale information provided");
  const single = typeof locales === "string" || Object(locales)[Symbol.toStringTag] === "Intl.Locale";
  const tags = new Set<string>();
  Array.prototype.forEach.call(single ? [locales] : locales, (tag) => {
    if (typeof tag !== "string" && Object(tag) !== tag) throw new TypeError("Language ID should be string or object.");
    tags.add(rewrite(`${tag}`));
  });
  return [...tags];
}

/** The longest start of a tag that CLDR has. */
function known(base: string): string | undefined {
  if (base === "" || base === "und") return undefined;
  return find(base, "lacking") === undefined ? known(base.slice(0, Math.max(0, base.lastIndexOf("-")))) : base;
}

/** The first of the locales that CLDR has, and the keywords that it was asked for with. */
export function choose(locales: unknown): { locale: string; keywords: Keywords } {
  for (const tag of canonicalList(locales)) {
    const { base, keywords } = split(tag);
    const locale = known(base);
    if (locale) return { locale, keywords };
  }
  return { locale: DEFAULT, keywords: {} };
}

/** A chosen locale that has data, and the settings that options or its keywords give. */
export class Resolved {
  readonly name: string;
  #asked: Keywords;
  #used: Keywords = {};

  constructor(locales: unknown) {
    ({ locale: this.name, keywords: this.#asked } = choose(locales));
    if (find(this.name, "lacking")) lacks(`the locale ${this.name}`);
  }

  /** An option overrides a keyword. A value that is not valid is ignored. */
  setting(key: string, option: string | undefined, valid: (value: string) => unknown): string | undefined {
    const asked = this.#asked[key];
    const value = [option, asked].find((value) => value !== undefined && valid(value));
    this.#used[key] = value === asked ? value : undefined;
    return value;
  }

  numberingSystem(options: Options): string {
    const valid = (system: string) => find(SHARED, "digits", system);
    return this.setting("nu", options.keyword("numberingSystem"), valid) ?? get(this.name, "numberingSystem");
  }

  get tag(): string {
    return withKeywords(this.name, this.#used);
  }
}

type Class = new (...args: never[]) => object;

/** Gives a class what each of `Intl`'s has. */
export function service<T extends Class>(name: string, type: T): T {
  const supportedLocalesOf = (locales: unknown, options?: unknown): string[] => {
    new Options(`Intl.${name}.supportedLocalesOf`, options);
    return canonicalList(locales).filter((tag) => {
      const locale = known(split(tag).base);
      return locale && !find(locale, "lacking");
    });
  };
  Object.defineProperty(type.prototype, Symbol.toStringTag, { value: `Intl.${name}`, configurable: true });
  return Object.defineProperties(type, {
    name: { value: name },
    supportedLocalesOf: { value: supportedLocalesOf, writable: true, configurable: true },
  });
}

/** The three oldest classes can be called without `new`. */
export function callable<T extends Class>(type: T): T {
  type.prototype.constructor = new Proxy(type, { apply: (_type, _this, args) => Reflect.construct(type, args) });
  return type.prototype.constructor;
}
