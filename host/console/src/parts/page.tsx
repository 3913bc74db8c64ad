/** The frame of a page: its heading, its loading and errors, its tables, its filters and its pages. */
import { type UseQueryResult, useMutation } from "@tanstack/react-query";
import { type ReactNode, useId, useRef } from "react";
import { isRefusal } from "../api/send.ts";
import { go, link, type Params, useRoute } from "../route.ts";
import { Alert, Empty } from "./basics.tsx";

export function Heading({
  title,
  beside,
  children,
}: {
  title: string;
  beside?: ReactNode;
  children?: ReactNode;
}): ReactNode {
  return (
    <header className="heading">
      <title>{`${title} · wasmstep`}</title>
      <div className="row">
        <h1>{title}</h1>
        {beside}
      </div>
      <div className="row">{children}</div>
    </header>
  );
}

/** What was read last stays in view, under a warning, while the server cannot be reached. */
export function Loaded<T>({
  query,
  children,
}: {
  query: UseQueryResult<T>;
  children: (data: T) => ReactNode;
}): ReactNode {
  const { data, error } = query;
  if (error && isRefusal(error, "not_found")) return <Empty title="Not found">{error.message}</Empty>;
  return (
    <>
      {error && (
        <div className="trouble">
          <Alert>{error.message}</Alert>
          <button type="button" onClick={() => query.refetch()}>
            Try again
          </button>
        </div>
      )}
      {data !== undefined ? children(data) : !error && <p className="loading">Loading…</p>}
    </>
  );
}

export function Table({
  label,
  columns,
  children,
}: {
  label: string;
  columns: string[];
  children: ReactNode;
}): ReactNode {
  return (
    <table aria-label={label} className={label.toLowerCase()}>
      <thead>
        <tr>
          {columns.map((name) => (
            <th key={name}>{name}</th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}

/** Gives the address of this page with some parameters changed. */
export function useHere(): (changes: Params) => string {
  const { path, params } = useRoute();
  return (changes) => link(path, { ...params, ...changes });
}

/** A filter, kept in the address as the parameter `name`. */
export function Filter({ name, options }: { name: string; options: readonly string[] }): ReactNode {
  const [here, value = ""] = [useHere(), useRoute().params[name]];
  return (
    <select
      aria-label={name}
      value={value}
      onChange={(event) => go(here({ [name]: event.target.value, after: undefined }))}
    >
      <option value="">Any {name}</option>
      {[...new Set([...options, value])].filter(Boolean).map((option) => (
        <option key={option}>{option}</option>
      ))}
    </select>
  );
}

export function Search({
  label,
  initial,
  to,
}: {
  label: string;
  initial?: string;
  to: (text: string) => string;
}): ReactNode {
  return (
    <form action={(data) => go(to(String(data.get("text")).trim()))}>
      <input key={initial} type="search" name="text" aria-label={label} placeholder={label} defaultValue={initial} />
    </form>
  );
}

export function Pager({ next }: { next: string | null }): ReactNode {
  const [here, { after }] = [useHere(), useRoute().params];
  return (
    (after || next) && (
      <nav className="pager" aria-label="Pages">
        {after && (
          <a className="button" href={here({ after: undefined })}>
            First page
          </a>
        )}
        {next && (
          <a className="button" href={here({ after: next })}>
            Next page
          </a>
        )}
      </nav>
    )
  );
}

interface ConfirmProps {
  label: string;
  question: string;
  danger?: boolean;
  action: () => Promise<unknown>;
  children: ReactNode;
}

/** A button that says what it will do, and asks before it does it. */
export function Confirm({ label, question, danger, action, children }: ConfirmProps): ReactNode {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()];
  const close = (): void => dialog.current?.close();
  const act = useMutation({ mutationFn: action, onSuccess: close });
  return (
    <>
      <button type="button" onClick={() => dialog.current?.showModal()}>
        {label}
      </button>
      <dialog ref={dialog} aria-labelledby={id} onClose={act.reset}>
        <h2 id={id}>{question}</h2>
        {children}
        {act.error && <Alert>{act.error.message}</Alert>}
        <div className="row">
          <button type="button" onClick={close}>
            Go back
          </button>
          <button
            type="button"
            className={danger ? "primary danger" : "primary"}
            disabled={act.isPending}
            onClick={() => act.mutate()}
          >
            {label}
          </button>
        </div>
      </dialog>
    </>
  );
}
