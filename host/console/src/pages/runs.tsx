import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { useApi } from "../api/client.ts";
import { type Deployment, isFinished, type Run, type RunList, STATUSES } from "../api/types.ts";
import { Badge, Empty, Time } from "../parts/basics.tsx";
import { duration } from "../parts/format.ts";
import { Filter, Heading, Loaded, Pager, Search, Table } from "../parts/page.tsx";
import { link, type Params, useRoute } from "../route.ts";

export const useRun = (id: string, known?: Run): UseQueryResult<Run> =>
  useApi<Run>(["runs", id], { params: { steps: "false" }, known, live: (run) => !isFinished(run.status) });

export const useRuns = (params: Params): UseQueryResult<RunList> =>
  useApi<RunList>(["runs"], { params, live: true, isEmpty: ({ runs }) => !runs.length });

export const useWorkflows = (): UseQueryResult<{ workflows: Deployment[] }> => useApi(["workflows"]);

export const useTenants = (): UseQueryResult<{ tenants: string[] }> => useApi(["tenants"]);

export const took = ({ startedAt, endedAt = Date.now() }: { startedAt: number; endedAt?: number }): string =>
  duration(Math.max(0, endedAt - startedAt));

export function WorkflowFilter(): ReactNode {
  return <Filter name="workflow" options={useWorkflows().data?.workflows.map(({ id }) => id) ?? []} />;
}

function note({ blocked, error, waits: [wait] }: Run): string | undefined {
  if (blocked) return `blocked by ${blocked.code}`;
  if (error) return error.step ? `${error.code} at ${error.step}` : error.code;
  return wait && `waits at ${wait.step}`;
}

function Row({ run }: { run: Run }): ReactNode {
  return (
    <tr>
      <td>
        <Badge status={run.status} />
      </td>
      <td>
        {run.workflowId} {run.tenant && <span className="aside">for {run.tenant}</span>}
      </td>
      <td>
        <a className="mono whole" href={link(["runs", run.runId])}>
          {run.runId}
        </a>
      </td>
      <td className="aside">
        {note(run)} {run.retriedBy && "(retried)"}
      </td>
      <td className="aside">
        <Time at={run.startedAt} />
      </td>
      <td className="aside">{took(run)}</td>
    </tr>
  );
}

export function Runs(): ReactNode {
  const { workflow, status, tenant, after } = useRoute().params;
  const list = useRuns({ workflow, status, tenant, after });
  const tenants = useTenants().data?.tenants ?? [];
  const empty =
    workflow || status || tenant || after ? (
      <Empty title="No run matches">
        <a href={link(["runs"])}>Show all runs</a>
      </Empty>
    ) : (
      <Empty title="No runs yet">
        Choose a <a href={link(["workflows"])}>workflow</a> to start one.
      </Empty>
    );
  return (
    <>
      <Heading title="Runs">
        <WorkflowFilter />
        <Filter name="status" options={STATUSES} />
        {(tenant || tenants.length > 0) && <Filter name="tenant" options={tenants} />}
        <Search label="Go to a run id" to={(id) => link(["runs", id])} />
      </Heading>
      <Loaded query={list}>
        {({ runs, next }) => (
          <div className="card flush">
            {runs.length ? (
              <Table label="Runs" columns={["Status", "Workflow", "Run", "Note", "Started", "Time"]}>
                {runs.map((run) => (
                  <Row key={run.runId} run={run} />
                ))}
              </Table>
            ) : (
              empty
            )}
            <Pager next={next} />
          </div>
        )}
      </Loaded>
    </>
  );
}
