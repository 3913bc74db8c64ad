/** A form made from a JSON Schema, which can also be filled in as JSON. */
import Form from "@rjsf/core/lib/components/Form.js";
import { type RJSFSchema, retrieveSchema } from "@rjsf/utils";
import { type FormEvent, type ReactNode, useState } from "react";
import { type Json, parse } from "../json.ts";
import { Alert, Boundary } from "../parts/basics.tsx";
import { Control, Typed } from "./controls.tsx";
import { hasParts, theme, validator, withAllFields } from "./theme.tsx";
import { toFormData, toFormSchema, toJson } from "./verbatim.ts";

const UI = { "ui:globalOptions": { orderable: false } };

/** Only a schema's own `default` is filled in beforehand. */
const DEFAULTS = {
  requiredBooleanDefault: "skip",
  constAsDefaults: "never",
  arrayMinItems: { populate: "requiredOnly" },
  allOf: "populateDefaults",
} as const;

interface FieldsProps {
  schema: RJSFSchema;
  noun: string;
  data: unknown;
  setData: (data: unknown) => void;
}

function Fields({ schema, noun, data, setData }: FieldsProps): ReactNode {
  const [whole] = useState(() => withAllFields(retrieveSchema(validator, schema, schema)));
  // The library keeps no fields for a schema that does not say that it is an object.
  const [typed] = useState(() => ({ type: whole.type, ...withAllFields(schema) }));
  if (!hasParts(whole, noun))
    return <Control schema={whole} name={noun} path={[]} required value={data} set={setData} />;
  return (
    <Form
      {...theme}
      tagName="div"
      schema={typed}
      uiSchema={UI}
      validator={validator}
      experimental_defaultFormStateBehavior={DEFAULTS}
      formData={data}
      onChange={({ formData }) => setData(formData)}
    >
      {/* In the place of the library's own button. */}
      <span hidden />
    </Form>
  );
}

interface Props {
  /** Read once. Give the form a `key` for each schema. */
  schema: Json;
  /** What the value is called, for a form with just one control. */
  noun: string;
  action: string;
  /** Takes JSON text. */
  send: (json: string) => Promise<unknown>;
  children?: ReactNode;
}

export function SchemaForm({ schema: given, noun, action, send, children }: Props): ReactNode {
  const [schema] = useState(() => toFormSchema(given));
  const [data, setData] = useState<unknown>(schema.default);
  const [asJson, setAsJson] = useState(false);
  const [sending, setSending] = useState<true | Error>();

  const submit = (event: FormEvent): void => {
    event.preventDefault();
    if (sending === true) return;
    setSending(true);
    send(toJson(data) ?? "{}").then(() => setSending(undefined), setSending);
  };
  const toggle = (): void => {
    setData(data === undefined ? data : toFormData(parse(toJson(data))));
    setAsJson(!asJson);
  };
  const json = (
    <Typed as="json" label={<span className="name">As JSON</span>} required={false} value={data} set={setData} />
  );
  return (
    <form className="fields" onSubmit={submit}>
      {asJson ? (
        json
      ) : (
        <Boundary instead={json}>
          <Fields schema={schema} noun={noun} data={data} setData={setData} />
        </Boundary>
      )}
      {children}
      {sending instanceof Error && <Alert>{`Not sent: ${sending.message}`}</Alert>}
      <div className="row">
        <button type="submit" className="primary" disabled={sending === true}>
          {action}
        </button>
        <button type="button" className="quiet" onClick={toggle}>
          {asJson ? "Use the form" : "Edit as JSON"}
        </button>
      </div>
    </form>
  );
}
