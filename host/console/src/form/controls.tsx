/** The controls for single values. Their markup is that of the plain page behind a link, so one stylesheet serves both. */
import { getSchemaType, type RJSFSchema } from "@rjsf/utils";
import { type ChangeEvent, type ReactNode, useId, useState } from "react";
import { parse } from "../json.ts";
import { Text } from "../parts/basics.tsx";
import { visible } from "../parts/format.ts";
import { toJson, toWords, verbatim } from "./verbatim.ts";

const MOST_RADIOS = 6;

type Option = [label: string, value: unknown];

interface ControlProps {
  label: ReactNode;
  required: boolean;
  value: unknown;
  set: (value: unknown) => void;
}

interface Reader {
  /** Throws what is wrong with the text. */
  read: (text: string) => unknown;
  write: (value: unknown) => string;
}

function readNumber(text: string): string {
  // People also type `+1`, `007`, `.5` and `5.`, which JSON does not have.
  const [, minus = "", whole, fraction, power = ""] =
    /^(?:\+|(-))?(\d*)(?:\.(\d*))?(e[+-]?\d+)?$/i.exec(text.trim()) ?? [];
  if (!whole && !fraction) throw new Error("Write a number, such as 12.5, with no commas or spaces.");
  return verbatim(`${minus}${BigInt(whole ?? "")}${fraction ? `.${fraction}` : ""}${power}`);
}

function readJson(text: string): string {
  parse(text);
  return verbatim(text);
}

function readAny(text: string): string {
  try {
    return readJson(text);
  } catch {
    return text;
  }
}

const READERS = {
  text: { read: (text) => text, write: toWords },
  number: { read: readNumber, write: toWords },
  json: { read: readJson, write: (value) => toJson(value, 2) },
  any: { read: readAny, write: toWords },
} satisfies Record<string, Reader>;

export function Typed({ label, required, value, set, as }: ControlProps & { as: keyof typeof READERS }): ReactNode {
  const { read, write } = READERS[as];
  const written = (held: unknown): string => (held === undefined ? "" : write(held));
  // What is being typed is kept as it is, for as long as the form holds the value that it gave.
  const [typing, setTyping] = useState<{ text: string; gave: unknown }>();
  const onChange = ({ target }: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>): void => {
    let gave: unknown = value;
    try {
      gave = target.value.trim() ? read(target.value) : undefined;
      target.setCustomValidity("");
    } catch (error) {
      target.setCustomValidity((error as Error).message);
    }
    setTyping({ text: target.value, gave });
    set(gave);
  };
  const isTyping = typing && (typing.gave === value || typing.gave === undefined);
  const common = { id: useId(), required, onChange, value: isTyping ? typing.text : written(value) };
  const code = as === "json" && { className: "json", placeholder: "JSON", spellCheck: false, autoCapitalize: "off" };
  return (
    <label htmlFor={common.id}>
      {label}
      {as === "number" ? (
        <input {...common} autoComplete="off" />
      ) : (
        <textarea {...common} rows={code ? 3 : 1} {...code} />
      )}
    </label>
  );
}

/** Nothing is chosen beforehand or sent by one tap, so that a slip of the thumb approves nothing. */
function Choice({ label, required, value, set, options }: ControlProps & { options: Option[] }): ReactNode {
  const name = useId();
  const chosen = options.findIndex(([, option]) => toJson(option) === toJson(value));
  if (options.length > MOST_RADIOS) {
    return (
      <label>
        {label}
        <select
          required={required}
          value={chosen < 0 ? "" : chosen}
          onChange={({ target }) => set(options[target.selectedIndex - 1]?.[1])}
        >
          <option value="" />
          {options.map(([text, option], index) => (
            <option key={toJson(option)} value={index}>
              {visible(text)}
            </option>
          ))}
        </select>
      </label>
    );
  }
  return (
    <fieldset className="choice">
      <legend>{label}</legend>
      {options.map(([text, option], index) => (
        <label key={toJson(option)}>
          <input type="radio" name={name} required={required} checked={index === chosen} onChange={() => set(option)} />
          <Text>{text}</Text>
        </label>
      ))}
      {!required && chosen >= 0 && (
        <button type="button" className="quiet" onClick={() => set(undefined)}>
          Clear
        </button>
      )}
    </fieldset>
  );
}

export function optionsOf(schema: RJSFSchema, name: string): Option[] | undefined {
  const arms = (schema.oneOf ?? schema.anyOf) as RJSFSchema[] | undefined;
  if (arms?.every((arm) => arm.const !== undefined))
    return arms.map((arm) => [arm.title ?? toWords(arm.const), arm.const]);
  const values = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  if (values) return values.map((value) => [toWords(value), value]);
  const type = getSchemaType(schema);
  // `required: [approved]` alone is the usual way to ask for a verdict.
  if (name === "approved" && (type ?? "boolean") === "boolean")
    return [
      ["Approve", true],
      ["Reject", false],
    ];
  return type === "boolean"
    ? [
        ["Yes", true],
        ["No", false],
      ]
    : undefined;
}

interface Props extends Omit<ControlProps, "label"> {
  schema: RJSFSchema;
  name: string;
  /** Where it is in the form's value. */
  path: (string | number)[];
}

export function Control({ schema, name, path, required, value, set }: Props): ReactNode {
  const isWhole = path.length === 0;
  const isItem = typeof path.at(-1) === "number";
  const type = getSchemaType(schema);
  const isNeeded = isWhole ? (type ?? "object") !== "object" : required || isItem;
  const title = schema.title ?? (isItem ? `item ${Number(path.at(-1)) + 1}` : name);
  const label = (
    <>
      <span className="name">
        <Text>{title}</Text>
      </span>
      {!isNeeded && <small> optional</small>}
      {schema.description && (
        <small className="help">
          <Text>{schema.description}</Text>
        </small>
      )}
    </>
  );
  // A field of an object that may itself be left out must not hold the form up. The server judges it.
  const props = {
    label,
    required: isNeeded && (isItem || path.length < 2),
    value,
    set,
  };
  const options = optionsOf(schema, name);
  if (options) return <Choice {...props} options={options} />;
  if (type === "number" || type === "integer") return <Typed {...props} as="number" />;
  return <Typed {...props} as={type === "string" ? "text" : type || isWhole ? "json" : "any"} />;
}
