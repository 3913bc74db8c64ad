#!/usr/bin/env node
// Writes host/assets/cldr.bin, the locale data behind scripts' `Intl`. With `--check`, fails if that file is stale.
//
// The file is a line of JSON, `{locale: [parent, start, end]}`, and then each locale's table at that range: a deflated
// JSON object of the entries that differ from its parent's. Engines of earlier releases read these entries too, so
// keys and fields may be added, but never removed or given another meaning.
import { readFileSync, writeFileSync } from "node:fs";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { entriesOf } from "./locale.mjs";
import { sharedEntries } from "./shared.mjs";
import { likely, read, supplemental, text } from "./source.mjs";

const LEVELS = ["modern", "moderate"];
/** Where Node's list of locales differs from CLDR's. */
const ALIASES = { "no-NO": "no" };
const UNLISTED = ["be-tarask", "ca-ES-valencia", "el-polyton", "ht", "ht-HT", "nb-NO", "nb-SJ"];

const written = read("core/availableLocales").availableLocales.full;
const { effectiveCoverageLevels: levels } = read("core/coverageLevels");
const { parentLocale } = supplemental("parentLocales");

function parentOf(locale) {
  const shorter = locale.replace(/-?[^-]+$/, "");
  const otherScript = /^[a-z]+-[A-Z][a-z]{3}$/.test(locale) && !likely(shorter).startsWith(locale);
  return parentLocale[locale] ?? (otherScript || !shorter ? "und" : shorter);
}

/** Each locale, with the one that has its data: `de-DE` has no files of its own, and `zh-TW` is `zh-Hant-TW`. */
function sources() {
  const all = new Map(written.map((locale) => [locale, locale]));
  for (const locale of read("core/defaultContent").defaultContent.toSorted())
    all.set(locale, all.get(parentOf(locale)));
  for (const [locale, source] of [...all]) {
    const short = locale.replace(/-[A-Z][a-z]{3}(?=-[A-Z]{2}$)/, "");
    if (!all.has(short) && likely(short) === locale) all.set(short, source);
  }
  for (const [locale, source] of Object.entries(ALIASES)) all.set(locale, source);
  for (const locale of UNLISTED) all.delete(locale);
  return all;
}

function tables() {
  const [all, resolved] = [new Map([["", [null, sharedEntries()]]]), new Map()];
  const covered = (locale) => locale === "und" || LEVELS.includes(levels[locale]);
  const coveredParent = (locale) => (locale === "und" ? null : covered(parentOf(locale)) ? parentOf(locale) : "und");
  const entries = (locale) => {
    if (!resolved.has(locale)) resolved.set(locale, locale ? entriesOf(locale, entries(coveredParent(locale))) : {});
    return resolved.get(locale);
  };
  for (const [locale, source] of sources()) {
    if (!covered(source)) all.set(locale, [null, { lacking: true }]);
    else if (locale !== source) all.set(locale, [source, {}]);
    else {
      const parent = coveredParent(locale);
      const [own, inherited] = [entries(locale), entries(parent)];
      const differs = (key) => JSON.stringify(own[key]) !== JSON.stringify(inherited[key]);
      const keys = Object.keys({ ...own, ...inherited }).filter(differs);
      all.set(locale, [parent, Object.fromEntries(keys.map((key) => [key, own[key] ?? null]))]);
    }
  }
  return [...all].map(([locale, [parent, table]]) => [locale, parent, JSON.stringify(table)]);
}

function pack(tables) {
  const [index, parts] = [{}, []];
  let end = 0;
  for (const [locale, parent, table] of tables) {
    parts.push(deflateRawSync(table, { level: 9, memLevel: 9 }));
    index[locale] = [parent, end, (end += parts.at(-1).length)];
  }
  return Buffer.concat([Buffer.from(`${JSON.stringify(index)}\n`), ...parts]);
}

function unpack(file) {
  const body = file.indexOf("\n") + 1;
  return Object.entries(JSON.parse(file.subarray(0, body))).map(([locale, [parent, start, end]]) => {
    return [locale, parent, inflateRawSync(file.subarray(body + start, body + end)).toString()];
  });
}

const assets = new URL("../../host/assets/", import.meta.url);
if (!process.argv.includes("--check")) {
  writeFileSync(new URL("cldr.bin", assets), pack(tables()));
  writeFileSync(new URL("cldr.licence.txt", assets), text("core/LICENSE"));
} else if (JSON.stringify(unpack(readFileSync(new URL("cldr.bin", assets)))) !== JSON.stringify(tables())) {
  // The contents are compared, as builds of zlib pack them differently.
  console.error("host/assets/cldr.bin is stale: run scripts/cldr/build.mjs");
  process.exit(1);
}
