/** All that is known of one step of a run. */
import type { ReactNode } from "react";
import { decodeEvents, useApi } from "../api/client.ts";
import { isFinished, type Run, type RunEvent, type Step, type StepList, type WaitList } from "../api/types.ts";
import { Badge, Facts, Fault, Some, Text, Time } from "../parts/basics.tsx";
import { clock, count, duration } from "../parts/format.ts";
import { Loaded } from "../parts/page.tsx";
import { LongText, Value } from "../parts/value.tsx";
import { Answer } from "./inbox.tsx";
import { took } from "./runs.tsx";
import { hasNoStep } from "./timeline.tsx";

export function Lines<T extends { at: number }>({
  title,
  of,
  children,
}: {
  title: string;
  of: T[];
  children: (line: T) => ReactNode;
}): ReactNode {
  return (
    of.length > 0 && (
      <section className="value" aria-label={title}>
        <h3>{title}</h3>
        <div className="well lines">
          <Some of={of} batch={100}>
            {(line, index) => (
              <div key={index}>
                <time title={new Date(line.at).toLocaleString()}>{clock(line.at)}</time>
                <span>{children(line)}</span>
              </div>
            )}
          </Some>
        </div>
      </section>
    )
  );
}

function Happenings({ run, path, step }: { run: Run; path: string; step: Step }): ReactNode {
  const events = useApi<RunEvent[]>(["runs", run.runId, "events"], {
    params: { step: path, follow: "false" },
    live: step.status === "running",
    version: step.status,
    decode: decodeEvents,
  });
  return (
    <Loaded query={events}>
      {(all) => (
        <>
          <Lines title="Failed attempts" of={all.filter((event) => event.type === "step.retry")}>
            {({ attempt, error }) => (
              <>
                <strong>{attempt}.</strong> <LongText>{`${error.code}: ${error.message}`}</LongText>
              </>
            )}
          </Lines>
          <Lines title="Requests" of={all.filter((event) => event.type === "http.request")}>
            {({ method, url, status, error, ms }) => (
              <>
                <Text>{`${method} ${url}`}</Text> →{" "}
                <strong>
                  <Text>{String(error ?? status ?? "no reply")}</Text>
                </strong>{" "}
                in {duration(ms)}
              </>
            )}
          </Lines>
          <Lines title="Logs" of={all.filter((event) => event.type === "step.log")}>
            {({ message }) => <LongText>{message}</LongText>}
          </Lines>
        </>
      )}
    </Loaded>
  );
}

interface Props {
  run: Run;
  path: string;
  /** The timeline's page, which spares a call if it has the step. */
  listed?: StepList;
  children: ReactNode;
}

export function StepDetail({ run, path, listed, children }: Props): ReactNode {
  const among = (list?: StepList): Step | undefined =>
    list && Object.hasOwn(list.steps, path) ? list.steps[path] : undefined;
  const alone = useApi<StepList>(["runs", run.runId, "steps"], {
    params: { under: path, limit: "1" },
    enabled: listed !== undefined && !among(listed),
    live: !isFinished(run.status),
    version: run.status,
    isEmpty: hasNoStep,
  });
  const step = among(listed) ?? among(alone.data);
  const known = run.waits.find((open) => open.step === path);
  const mayBeNewer = !known && run.waitCount > run.waits.length;
  const newer = useApi<WaitList>(["runs", run.runId, "waits"], {
    params: { step: path },
    enabled: mayBeNewer,
    live: true,
  });
  if (!step) return <Loaded query={alone}>{() => <p className="aside">The run has not reached this step.</p>}</Loaded>;
  const wait = mayBeNewer ? newer.data?.waits[0] : known;
  return (
    <>
      <div className="row apart">
        <Badge status={step.status} />
        {children}
      </div>
      <Facts
        inline
        of={{
          Started: <Time at={step.startedAt} />,
          Took: step.endedAt && took(step),
          Reused: step.reused && "from the run before",
          Attempts: step.attempts,
          "Answered by": step.answeredBy,
          Tokens: step.tokens && `${count(step.tokens.input)} in, ${count(step.tokens.output)} out`,
        }}
      />
      {step.error && <Fault failure={step.error} />}
      {wait ? <Answer run={run} wait={wait} /> : <Value title="Asked" value={step.suspendPayload} />}
      <Value title="Input" value={step.payload} />
      <Value title="Output" value={step.output} />
      <Happenings run={run} path={path} step={step} />
    </>
  );
}
