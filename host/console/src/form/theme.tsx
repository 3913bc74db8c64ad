/** The library lays out objects, lists, alternatives and conditions. This tells it where our controls take over. */
import { Validator } from "@cfworker/json-schema";
import type { ThemeProps } from "@rjsf/core";
// The package's index would bring in a validator that needs `eval`.
import getDefaultRegistry from "@rjsf/core/lib/getDefaultRegistry.js";
import { type FieldProps, getSchemaType, type RJSFSchema, type ValidatorType } from "@rjsf/utils";
import type { ComponentType, ReactNode } from "react";
import { isObject } from "../json.ts";
import { visible } from "../parts/format.ts";
import { Control, optionsOf } from "./controls.tsx";
import { toJson } from "./verbatim.ts";

/** What lies deeper is typed as JSON, which also ends a schema that refers to itself. */
const DEEPEST = 5;

const Standard = getDefaultRegistry().fields.SchemaField as ComponentType<FieldProps>;

/** A key that is only `required` gets a field too. Keys that the schema does not name are added as JSON. */
export function withAllFields({ additionalProperties: _, patternProperties: __, ...schema }: RJSFSchema): RJSFSchema {
  const unlisted = (schema.required ?? []).filter((name) => !Object.hasOwn(schema.properties ?? {}, name));
  if (!unlisted.length) return schema;
  return {
    type: "object",
    ...schema,
    properties: { ...schema.properties, ...Object.fromEntries(unlisted.map((name) => [name, {}])) },
  };
}

export function hasParts(schema: RJSFSchema, name: string): boolean {
  if (optionsOf(schema, name)) return false;
  if (schema.oneOf || schema.anyOf) return true;
  if (getSchemaType(schema) === "array") return isObject(schema.items) && !schema.prefixItems;
  return getSchemaType(schema) === "object" && Object.keys(schema.properties ?? {}).length > 0;
}

/** An optional group or list whose last value is taken away is left out again, as it was at first. */
function leavingOutWhenEmpty({
  required,
  formData,
  fieldPathId: { path },
  onChange,
}: FieldProps): FieldProps["onChange"] {
  if (required || typeof path.at(-1) !== "string") return onChange;
  return (value, changed, ...rest) => {
    const depth = changed.length - path.length;
    const isLastField =
      depth === 1 &&
      value === undefined &&
      isObject(formData) &&
      toJson({ ...formData, [String(changed.at(-1))]: undefined }) === "{}";
    const isLastItem = depth === 0 && Array.isArray(value) && !value.length;
    return isLastField || isLastItem ? onChange(undefined, path) : onChange(value, changed, ...rest);
  };
}

function SchemaField(props: FieldProps): ReactNode {
  const {
    registry,
    formData,
    fieldPathId: { path },
    name,
    required = false,
    onChange,
  } = props;
  const schema = withAllFields(
    isObject(props.schema) ? registry.schemaUtils.retrieveSchema(props.schema, formData) : {},
  );
  if (hasParts(schema, name) && path.length < DEEPEST) {
    return <Standard {...props} schema={schema} onChange={leavingOutWhenEmpty(props)} />;
  }
  return <Control {...{ schema, name, path, required }} value={formData} set={(value) => onChange(value, path)} />;
}

export const theme: ThemeProps = {
  fields: { SchemaField },
  templates: {
    FieldTemplate: ({ children }) => children,
    TitleFieldTemplate: ({ title }) => <legend className="name">{visible(title)}</legend>,
    ArrayFieldItemTemplate: ({ children, buttonsProps }) => (
      <div className="item">
        {children}
        <button type="button" className="quiet" onClick={buttonsProps.onRemoveItem}>
          Remove
        </button>
      </div>
    ),
    ButtonTemplates: {
      AddButton: ({ onClick }) => (
        <button type="button" className="add" onClick={onClick}>
          Add an item
        </button>
      ),
    },
  },
};

/** Only picks the alternative or condition to draw, and needs no `eval` for it. The server judges what is sent. */
export const validator: ValidatorType = {
  isValid(schema, data, root) {
    try {
      const whole = { $defs: root.$defs, definitions: root.definitions, ...schema };
      return new Validator(JSON.parse(toJson(whole)), "2020-12").validate(JSON.parse(toJson(data))).valid;
    } catch {
      return false;
    }
  },
  validateFormData: () => ({ errors: [], errorSchema: {} }),
  rawValidation: () => ({}),
};
