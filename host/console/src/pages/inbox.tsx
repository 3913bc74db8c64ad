/** The open waits. The one in view is named in the address, so nothing that arrives can slip under the pointer. */
import { type ReactNode, useEffect, useState } from "react";
import { change } from "../api/client.ts";
import { useMay } from "../api/session.ts";
import type { Run, RunList, Wait } from "../api/types.ts";
import { Question } from "../form/question.tsx";
import { isObject, type Json } from "../json.ts";
import { Badge, Empty, Facts, Fault, Some, Text, Time } from "../parts/basics.tsx";
import { plural } from "../parts/format.ts";
import { Heading, Loaded, Pager, useHere } from "../parts/page.tsx";
import { link, useRoute } from "../route.ts";
import { useRun, useRuns, WorkflowFilter } from "./runs.tsx";

/** Where the list and the wait stand side by side. */
const WIDE = "(min-width: 60rem)";

/** A line that tells waits apart. */
function gist({ payload, request }: Wait): string {
  const isPlain = (value: Json): boolean => !Array.isArray(value) && !isObject(value);
  const parts = isObject(payload) ? (request ? [payload.method, payload.url] : Object.values(payload)) : [payload];
  const words = parts.flatMap((part) =>
    part != null && isPlain(part) ? [typeof part === "string" ? part : JSON.stringify(part)] : [],
  );
  return words
    .slice(0, 4)
    .join(request ? " " : " · ")
    .slice(0, 160);
}

export function Answer({ run, wait, onSent }: { run: Run; wait: Wait; onSent?: () => void }): ReactNode {
  const send = (json: string): Promise<unknown> =>
    change("POST", ["runs", run.runId, "waits", wait.id], json).then(onSent);
  return (
    <>
      {wait.notifyFailed && <Fault failure={wait.notifyFailed}>in its notify, so perhaps nobody was told</Fault>}
      <Question key={wait.id} wait={wait} send={useMay("run") ? send : undefined} />
    </>
  );
}

interface ChosenProps {
  runId: string;
  waitId: string;
  /** The run as the list has it, if it does. */
  listed?: Run;
  next?: string;
}

function Chosen({ runId, waitId, listed, next }: ChosenProps): ReactNode {
  const [isSent, setSent] = useState(false);
  return (
    <Loaded query={useRun(runId, listed)}>
      {(run) => {
        const wait = run.waits.find(({ id }) => id === waitId);
        const toRun = (
          <a className="mono" href={link(["runs", runId])}>
            {runId}
          </a>
        );
        if (!wait || isSent) {
          return (
            <div className="empty" role="status">
              <h2>{isSent ? "Answer sent" : "This no longer waits"}</h2>
              <p>
                Run {toRun} <Badge status={run.status} />
              </p>
              {next && (
                <a className="button primary" href={next}>
                  Next wait
                </a>
              )}
            </div>
          );
        }
        const timeout = wait.timeoutAt && <Time at={wait.timeoutAt} />;
        return (
          <>
            <h2>
              {run.workflowId} <span className="aside">/ {wait.step}</span>
            </h2>
            <Facts
              inline
              of={{
                Run: toRun,
                Tenant: run.tenant,
                Opened: <Time at={wait.suspendedAt} />,
                "Times out": timeout,
                Signal: wait.signal,
              }}
            />
            <Answer run={run} wait={wait} onSent={() => setSent(true)} />
          </>
        );
      }}
    </Loaded>
  );
}

function Waits({ list }: { list: RunList }): ReactNode {
  const [here, { run: runId, wait: waitId }] = [useHere(), useRoute().params];
  const waits = list.runs.flatMap((run) => run.waits.map((wait) => ({ run, wait })));
  const addressOf = ({ run, wait }: { run: Run; wait: Wait }): string => here({ run: run.runId, wait: wait.id });
  const other = waits.find(({ wait }) => wait.id !== waitId);
  const next = other && addressOf(other);
  useEffect(() => {
    if (!waitId && next && matchMedia(WIDE).matches) location.replace(next);
  }, [waitId, next]);

  const empty = (
    <Empty title="Nothing is waiting">
      When a run needs an answer or an approval, it appears here. See <a href={link(["runs"])}>all runs</a>.
    </Empty>
  );
  if (!waitId && !waits.length)
    return (
      <div className="card">
        {empty}
        <Pager next={list.next} />
      </div>
    );
  return (
    <div className={waitId ? "inbox open" : "inbox"}>
      <nav className="card flush" aria-label="Waits">
        {!waits.length && <Empty title="Nothing is waiting" />}
        <Some of={waits} batch={50}>
          {({ run, wait }) => (
            <a key={wait.id} className="wait" href={addressOf({ run, wait })} aria-current={wait.id === waitId}>
              <span>
                <strong>{run.workflowId}</strong> / {wait.step}
              </span>
              <Time at={wait.suspendedAt} />
              <span className="aside">
                <Text>{gist(wait) || run.runId}</Text>
              </span>
            </a>
          )}
        </Some>
        {list.runs
          .filter((run) => run.waitCount > run.waits.length)
          .map((run) => (
            <a key={run.runId} className="wait" href={link(["runs", run.runId], { status: "suspended" })}>
              {plural(run.waitCount - run.waits.length, "more wait")} in run {run.runId}
            </a>
          ))}
        <Pager next={list.next} />
      </nav>
      {runId && waitId && (
        <article className="card">
          <a className="back" href={here({ run: undefined, wait: undefined })}>
            ← All waits
          </a>
          <Chosen
            key={waitId}
            runId={runId}
            waitId={waitId}
            listed={list.runs.find((run) => run.runId === runId)}
            next={next}
          />
        </article>
      )}
    </div>
  );
}

export function Inbox(): ReactNode {
  const { workflow, after } = useRoute().params;
  const list = useRuns({ waiting: "true", workflow, after });
  return (
    <>
      <Heading title="Inbox">
        <WorkflowFilter />
      </Heading>
      <Loaded query={list}>{(found) => <Waits list={found} />}</Loaded>
    </>
  );
}
