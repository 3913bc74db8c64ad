// Reads the Unicode Consortium's JSON packages of CLDR, which are installed under target/ on first use.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** Node 20.20 has CLDR 48. */
const PACKAGES = {
  bcp47: "48.2.0",
  "cal-buddhist-full": "39.0.0",
  "cal-persian-full": "46.1.0",
  core: "48.1.0",
  "dates-full": "48.1.0",
  "localenames-full": "48.1.0",
  "misc-full": "48.1.0",
  "numbers-full": "48.1.0",
  "units-full": "48.0.0",
};

const folder = fileURLToPath(new URL("../../target/cldr", import.meta.url));
const pathOf = (name) => `${folder}/node_modules/cldr-${name}`;
export const text = (name) => readFileSync(pathOf(name), "utf8");
export const read = (name) => (existsSync(pathOf(`${name}.json`)) ? JSON.parse(text(`${name}.json`)) : undefined);

if (Object.entries(PACKAGES).some(([name, version]) => read(`${name}/package`)?.version !== version)) {
  const names = Object.entries(PACKAGES).map(([name, version]) => `cldr-${name}@${version}`);
  execFileSync("npm", ["install", "--prefix", folder, "--ignore-scripts", "--legacy-peer-deps", ...names]);
}

export const supplemental = (file, name = file) => read(`core/supplemental/${file}`).supplemental[name];
export const main = (name, locale, file) => read(`${name}-full/main/${locale}/${file}`)?.main[locale];

const likelySubtags = supplemental("likelySubtags");

/** A locale with its usual script and region. */
export function likely(locale) {
  const [, language, script, region] = locale.match(/^([a-z]+)(?:-([A-Z][a-z]{3}))?(?:-([A-Z]{2}|\d{3}))?/);
  const usual =
    [region, script].map((it) => likelySubtags[`${language}-${it}`]).find(Boolean) ?? likelySubtags[language];
  const [, usualScript, usualRegion] = (usual ?? likelySubtags.und).split("-");
  return `${language}-${script ?? usualScript}-${region ?? usualRegion}`;
}

/** Maps an object's entries to new ones, leaving out those for which `change` gives nothing. */
export const map = (object, change) =>
  Object.fromEntries(
    Object.entries(object ?? {})
      .map(([key, value]) => change(key, value))
      .filter((entry) => entry && entry[1] !== undefined),
  );

/** The entries of a tree of time zones, by their full names. */
export const zonesIn = (tree, path = "") =>
  Object.entries(tree ?? {}).flatMap(([name, value]) =>
    Array.isArray(value) || value._type ? [[path + name, value]] : zonesIn(value, `${path}${name}/`),
  );

/** The units that ECMA-402 allows. */
export const UNITS =
  `acre bit byte celsius centimeter day degree fahrenheit fluid-ounce foot gallon gigabit gigabyte gram
  hectare hour inch kilobit kilobyte kilogram kilometer liter megabit megabyte meter microsecond mile mile-scandinavian
  milliliter millimeter millisecond minute month nanosecond ounce percent petabyte pound second stone terabit terabyte
  week yard year`.split(/\s+/);
