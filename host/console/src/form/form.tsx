/** A form made from a JSON Schema, which can also be filled in as JSON. */
import Form from "@rjsf/core/lib/components/Form.js";
import { type FormEvent, type ReactNode, useState } from "react";
import { type Json, parse } from "../json.ts";
import { Alert, Boundary } from "../parts/basics.tsx";
import { Typed } from "./controls.tsx";
import { theme, validator } from "./theme.tsx";
import { toFormData, toFormSchema, toJson } from "./verbatim.ts";

const UI = { "ui:globalOptions": { orderable: false } };

/** Only a schema's own `default` is filled in beforehand. */
const DEFAULTS = { requiredBooleanDefault: "skip", constAsDefaults: "skipOneOf", allOf: "populateDefaults" } as const;

interface Props {
  /** Read once. Give the form a `key` for each schema. */
  schema: Json;
  action: string;
  /** Takes JSON text. */
  send: (json: string) => Promise<unknown>;
  children?: ReactNode;
}

export function SchemaForm({ schema: given, action, send, children }: Props): ReactNode {
  const [schema] = useState(() => toFormSchema(given));
  const [data, setData] = useState<unknown>();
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
          <Form
            {...theme}
            tagName="div"
            schema={schema}
            uiSchema={UI}
            validator={validator}
            experimental_defaultFormStateBehavior={DEFAULTS}
            formData={data}
            onChange={({ formData }) => setData(formData)}
          >
            <span hidden />
          </Form>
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
