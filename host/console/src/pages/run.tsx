/** One run: its graph and timeline, beside the run's own data or that of the step that is chosen. */
import { type ReactNode, useState } from "react";
import { change, useApi } from "../api/client.ts";
import { useMay } from "../api/session.ts";
import { isFinished, type Run, type StepList } from "../api/types.ts";
import { Graph } from "../graph/graph.tsx";
import { allNodes, nodeOf } from "../graph/nodes.ts";
import { Badge, Facts, Fault, Some, Time } from "../parts/basics.tsx";
import { plural, shortVersion } from "../parts/format.ts";
import { Confirm, Heading, Loaded, useHere } from "../parts/page.tsx";
import { Value } from "../parts/value.tsx";
import { go, link, useRoute } from "../route.ts";
import { Answer } from "./inbox.tsx";
import { Inspector, NodeFacts, useOutline } from "./node.tsx";
import { took, useRun } from "./runs.tsx";
import { StepDetail } from "./step.tsx";
import { hasNoStep, Timeline } from "./timeline.tsx";

function Retry({ run, from }: { run: Run; from?: string }): ReactNode {
  const [deployed, setDeployed] = useState(false);
  const retry = async (): Promise<void> => {
    const { runId } = await change<Run>("POST", ["runs", run.runId, "retry"], JSON.stringify({ from, deployed }));
    go(link(["runs", runId]));
  };
  return (
    <Confirm
      label={from ? "Retry from here" : "Retry"}
      question={`Run again from ${from ?? "where it stopped"}?`}
      action={retry}
    >
      <p>A new run reuses the results before that step. This run stays as it is.</p>
      <label className="row">
        <input type="checkbox" checked={deployed} onChange={() => setDeployed(!deployed)} />
        Use the version that is deployed now
      </label>
    </Confirm>
  );
}

function Actions({ run }: { run: Run }): ReactNode {
  const [mayRun, mayOperate] = [useMay("run"), useMay("operate")];
  const remove = (): Promise<void> => change("DELETE", ["runs", run.runId]).then(() => go(link(["runs"])));
  return (
    <>
      {mayRun && !isFinished(run.status) && (
        <Confirm
          danger
          label="Cancel run"
          question="Cancel this run?"
          action={() => change("POST", ["runs", run.runId, "cancel"])}
        >
          <p>Its steps are stopped, its waits are closed and its undos are run.</p>
        </Confirm>
      )}
      {mayOperate && !run.retriedBy && (run.status === "failed" || run.status === "cancelled") && <Retry run={run} />}
      {mayOperate && run.status !== "running" && (
        <Confirm danger label="Delete" question="Delete this run?" action={remove}>
          <p>All its data is removed for good, and no undo is run.</p>
        </Confirm>
      )}
    </>
  );
}

function Overview({ run }: { run: Run }): ReactNode {
  const here = useHere();
  const toStep = (step?: string): ReactNode => step && <a href={here({ step })}>{step}</a>;
  const [only] = run.waits.length === 1 ? run.waits : [];
  return (
    <div className="card stack">
      {run.blocked && (
        <Fault failure={run.blocked}>
          began to block the run <Time at={run.blocked.since} />
        </Fault>
      )}
      {run.error && (
        <Fault failure={run.error}>
          {run.error.step && "at"} {toStep(run.error.step)}
        </Fault>
      )}
      {run.undoFailed?.map((failure) => (
        <Fault key={failure.step} failure={failure}>
          in the undo {toStep(failure.step)}
        </Fault>
      ))}
      {only && (
        <>
          <h2>Waiting at {toStep(only.step)}</h2>
          <Answer run={run} wait={only} />
        </>
      )}
      {run.waits.length > 1 && (
        <>
          <h2>{plural(run.waitCount, "open wait")}</h2>
          <Some of={run.waits} batch={10} within={(items) => <ul className="plain">{items}</ul>}>
            {(wait) => <li key={wait.id}>{toStep(wait.step)}</li>}
          </Some>
          {run.waitCount > run.waits.length && (
            <p className="aside">
              These are the oldest. The timeline has{" "}
              <a href={here({ status: "suspended", after: undefined })}>all that wait</a>.
            </p>
          )}
        </>
      )}
      <Value title="Result" value={run.result} />
      <Value title="Input" value={run.inputData} />
    </div>
  );
}

function RunView({ run }: { run: Run }): ReactNode {
  const [here, { step, node, under, status, after }] = [useHere(), useRoute().params];
  const mayRetry = useMay("operate") && isFinished(run.status) && !run.retriedBy;
  const outline = useOutline(run.workflowId, run.version);
  const params = { node, under, status, after };
  const steps = useApi<StepList>(["runs", run.runId, "steps"], {
    params,
    live: !isFinished(run.status),
    version: run.status,
    isEmpty: hasNoStep,
  });
  // The graph keeps its colours while another page of steps loads.
  const [counts, setCounts] = useState<StepList["counts"]>({});
  if (steps.data && steps.data.counts !== counts) setCounts(steps.data.counts);

  const nodes = new Map(outline.data ? allNodes(outline.data.outline).map((placed) => [placed.path, placed]) : []);
  const selected = step ? nodeOf(step) : node;
  const placed = selected ? nodes.get(selected) : undefined;
  const linkTo = (path: string): string =>
    link(["runs", run.runId], nodes.get(path)?.repeats ? { node: path } : { step: path });
  return (
    <div className="split">
      <div className="stack">
        <Loaded query={outline}>
          {(found) => <Graph outline={found.outline} counts={counts} selected={selected} linkTo={linkTo} />}
        </Loaded>
        <Timeline run={run} steps={steps} />
      </div>
      {selected ? (
        <Inspector
          key={step ?? node}
          title={step ?? selected}
          close={here(step ? { step: undefined } : { node: undefined, after: undefined })}
        >
          {step ? (
            <StepDetail run={run} path={step} listed={steps.data}>
              {mayRetry && <Retry run={run} from={step} />}
            </StepDetail>
          ) : (
            <p className="aside">This node repeats. Choose one of its steps in the timeline.</p>
          )}
          {placed && <NodeFacts node={placed.node} />}
        </Inspector>
      ) : (
        <Overview run={run} />
      )}
    </div>
  );
}

const toRun = (id?: string): ReactNode =>
  id && (
    <a className="mono" href={link(["runs", id])}>
      {id}
    </a>
  );

export function RunPage({ id }: { id: string }): ReactNode {
  return (
    <Loaded query={useRun(id)}>
      {(run) => (
        <>
          <Heading
            title={run.workflowId}
            beside={
              <span role="status">
                <Badge status={run.status} />
              </span>
            }
          >
            <Actions run={run} />
          </Heading>
          <Facts
            inline
            of={{
              Run: <span className="mono">{run.runId}</span>,
              Version: (
                <a className="mono" href={link(["workflows", run.workflowId], { version: run.version })}>
                  {shortVersion(run.version)}
                </a>
              ),
              Tenant: run.tenant && <a href={link(["tenants", run.tenant])}>{run.tenant}</a>,
              "Retry of": toRun(run.retryOf),
              "Retried by": toRun(run.retriedBy),
              Started: <Time at={run.startedAt} />,
              Took: run.endedAt && took(run),
              "Next timer": run.wakeAt && <Time at={run.wakeAt} />,
            }}
          />
          <RunView run={run} />
        </>
      )}
    </Loaded>
  );
}
