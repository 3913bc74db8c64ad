/** `Intl.DisplayNames`. */
import { fill, find, get, lacks } from "./data.ts";
import { Resolved, rewrite, split, subtags } from "./locales.ts";
import { defined, Options } from "./options.ts";

const CODES = {
  language: /^[a-z\d-]+$/i,
  region: /^([a-z]{2}|\d{3})$/i,
  script: /^[a-z]{4}$/i,
  currency: /^[a-z]{3}$/i,
};

export class DisplayNames {
  #resolved;

  constructor(locales: unknown, values: unknown) {
    const [{ name: locale }, options] = [new Resolved(locales), new Options("Intl.DisplayNames", values)];
    const style = options.oneOf("style", ["long", "short", "narrow"]);
    const type = options.choice("type", ["language", "region", "script", "currency", "calendar", "dateTimeField"]);
    if (!type) throw new TypeError("invalid_argument");
    if (type === "calendar" || type === "dateTimeField") lacks(`DisplayNames of the type ${type}`);
    const fallback = options.oneOf("fallback", ["code", "none"]);
    const display = options.oneOf("languageDisplay", ["dialect", "standard"]);
    this.#resolved = { locale, style, type, fallback, languageDisplay: type === "language" ? display : undefined };
  }

  resolvedOptions(): object {
    return defined(this.#resolved);
  }

  #name(type: "language" | "region" | "script", code: string): string | undefined {
    const { locale, style, fallback } = this.#resolved;
    const short = style === "long" ? undefined : find(locale, type, `${code}/short`);
    return short ?? find(locale, type, code) ?? (fallback === "code" && !code.includes("-") ? code : undefined);
  }

  #currency(code: string): string | undefined {
    const { locale, fallback } = this.#resolved;
    return find(locale, "currencyName", code.toUpperCase())?.name ?? (fallback === "code" ? code : undefined);
  }

  /** Such as "Austrian German", or "German (Belgium)" where the language has no name for it. */
  #language(tag: string): string | undefined {
    if (split(tag).base !== tag) throw new RangeError("invalid_argument");
    const { language, script, region, variants } = subtags(tag);
    if (variants) lacks(`the name of the language variant ${tag}`);
    const dialects = this.#resolved.languageDisplay === "dialect" ? [[script, region], [script], [region]] : [];
    const nameWith = (parts: unknown[]) => this.#name("language", [language, ...parts].join("-"));
    const named = dialects.find((parts) => parts.every(Boolean) && nameWith(parts)) ?? [];
    const details = [
      ...(script && !named.includes(script) ? [this.#name("script", script)] : []),
      ...(region && !named.includes(region) ? [this.#name("region", region)] : []),
    ];
    const name = nameWith(named);
    if (!name || details.includes(undefined)) return undefined;
    if (details.length === 0) return name;
    const { localePattern, localeSeparator } = get(this.#resolved.locale, "localePatterns");
    const text = (details as string[]).reduce((first, second) => fill(localeSeparator, first, second));
    const [open, close, openInner, closeInner] = localePattern.includes("（") ? "（）［］" : "()[]";
    return fill(localePattern, name, text.replaceAll(open, openInner).replaceAll(close, closeInner));
  }

  of(value: unknown): string | undefined {
    const [code, { type }] = [`${value}`, this.#resolved];
    if (!CODES[type].test(code)) throw new RangeError("invalid_argument");
    if (type === "language") return this.#language(rewrite(code));
    return type === "currency" ? this.#currency(code) : this.#name(type, code);
  }
}
