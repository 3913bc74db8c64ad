// The entries that belong to no locale. host/script-engine/js/intl/data.ts has their types.
import { map, read, supplemental, UNITS, zonesIn } from "./source.mjs";

const WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/** The currencies that Node lists beside those in use. */
const LISTED = ["ANG", "BGN", "CUC", "HRK", "SLL", "SVC", "XDR", "XSU", "ZWL"];
/** Names that ICU keeps for Java's sake, and that Node so accepts. */
const ABBREVIATIONS = `ACT Australia/Darwin, AET Australia/Sydney, AGT America/Buenos_Aires, ART Africa/Cairo,
  AST America/Anchorage, BET America/Sao_Paulo, BST Asia/Dhaka, CAT Africa/Maputo, CNT America/St_Johns,
  CST America/Chicago, CTT Asia/Shanghai, EAT Africa/Nairobi, ECT Europe/Paris, IET America/Indianapolis,
  IST Asia/Calcutta, JST Asia/Tokyo, MIT Pacific/Apia, NET Asia/Yerevan, NST Pacific/Auckland, PLT Asia/Karachi,
  PNT America/Phoenix, PRT America/Puerto_Rico, PST America/Los_Angeles, SST Pacific/Guadalcanal, VST Asia/Saigon`;

function zones() {
  const { metazoneInfo, metazones } = supplemental("metaZones");
  const periods = Object.fromEntries(zonesIn(metazoneInfo.timezone));
  const primary = Object.values(supplemental("primaryZones"));
  const known = Object.entries(read("bcp47/bcp47/timezone").keyword.u.tz).filter(
    ([id, it]) => it._alias && id !== "unk",
  );
  const regionOf = ([id, zone]) => (/^(utc|gmt)/.test(id) ? undefined : (zone._region ?? id.slice(0, 2).toUpperCase()));
  const entries = { "values/timeZone": [] };
  for (const it of known) {
    const [names, region] = [it[1]._alias.split(" "), regionOf(it)];
    const zone = {
      id: names[0],
      region,
      primary: primary.includes(names[0]) || known.filter((other) => regionOf(other) === region).length === 1,
      metazones: (periods[names[0]] ?? []).map(({ usesMetazone: { _mzone, _from, _to } }) => ({
        name: _mzone,
        from: Date.parse(`${_from ?? "1970-01-01 00:00"}Z`),
        to: Date.parse(`${_to ?? "9999-12-31 23:59"}Z`),
      })),
    };
    for (const name of names) entries[`zone/${name.toLowerCase()}`] = zone;
    if (region) entries["values/timeZone"].push(zone.id);
  }
  entries["values/timeZone"].sort();
  for (const [, name, zone] of ABBREVIATIONS.toLowerCase().matchAll(/(\w+) ([\w/]+)/g))
    entries[`zone/${name}`] = entries[`zone/${zone}`];
  for (const { mapZone } of metazones)
    (entries[`metazone/${mapZone._other}`] ??= {})[mapZone._territory] = mapZone._type;
  return entries;
}

function plurals(file, type) {
  const relation = (text) => {
    const [, operand, modulus, operator, ranges] = text.match(/^(\w)(?: % (\d+))? (!?=) ([\d.,]+)$/);
    return [
      operand,
      Number(modulus ?? 0),
      operator === "=",
      ranges.split(",").map((range) => range.split("..").map(Number)),
    ];
  };
  const parse = (name, text) => {
    const [category, rule] = [name.split("-").at(-1), text.split("@")[0].trim()];
    return rule && [category, rule.split(" or ").map((all) => all.split(" and ").map(relation))];
  };
  return map(supplemental(file, `plurals-type-${type}`), (locale, rules) => [
    `plurals/${type}/${locale}`,
    map(rules, parse),
  ]);
}

function weeks() {
  const data = supplemental("weekData");
  return map(Object.assign({}, data.minDays, data.firstDay, data.weekendStart, data.weekendEnd), (region) => {
    const of = (name) => data[name][region] ?? data[name]["001"];
    const day = (name) => WEEKDAYS.indexOf(of(name)) + 1;
    const weekend = [...new Set([day("weekendStart"), day("weekendEnd")])].sort();
    return [`week/${region}`, { firstDay: day("firstDay"), weekend, minimalDays: Number(of("minDays")) }];
  });
}

/** Those of a region's currencies that are in use. */
const tender = (all) =>
  all.flatMap(Object.entries).flatMap(([code, it]) => (it._to || it._tender === "false" ? [] : [code]));

export function sharedEntries() {
  const digits = map(supplemental("numberingSystems"), (name, system) => [name, system._digits]);
  const scripts = read("core/scriptMetadata").scriptMetadata;
  return {
    ...zones(),
    ...weeks(),
    ...plurals("plurals", "cardinal"),
    ...plurals("ordinals", "ordinal"),
    ...map(digits, (name, all) => [`digits/${name}`, all]),
    ...map(supplemental("currencyData").fractions, (code, it) => [`fractionDigits/${code}`, Number(it._digits)]),
    ...map(supplemental("currencyData").region, (region, all) => [`regionCurrency/${region}`, tender(all)[0]]),
    rightToLeft: Object.keys(scripts).filter((script) => scripts[script].rtl === "YES"),
    "values/currency": [
      ...new Set([...Object.values(supplemental("currencyData").region).flatMap(tender), ...LISTED]),
    ].sort(),
    "values/numberingSystem": Object.keys(digits).sort(),
    "values/unit": UNITS,
  };
}
