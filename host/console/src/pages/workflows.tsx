import { type ReactNode, useState } from "react";
import { change, useApi } from "../api/client.ts";
import { useMay } from "../api/session.ts";
import type { Deployment, Outline, Run } from "../api/types.ts";
import { SchemaForm } from "../form/form.tsx";
import { Graph } from "../graph/graph.tsx";
import { allNodes } from "../graph/nodes.ts";
import { type Json, parse } from "../json.ts";
import { Empty, Facts, Fault, Some, Text, Time } from "../parts/basics.tsx";
import { shortVersion } from "../parts/format.ts";
import { Heading, Loaded, Table, useHere } from "../parts/page.tsx";
import { go, link, useRoute } from "../route.ts";
import { Access, Inspector, NodeFacts, runsCode, useOutline } from "./node.tsx";
import { useTenants, useWorkflows } from "./runs.tsx";

type Detail = Deployment & { input?: Json };

function Row({ workflow }: { workflow: Deployment }): ReactNode {
  const { id, description, schedule, webhook, version, deployedAt } = workflow;
  return (
    <tr>
      <td>
        <a className="whole" href={link(["workflows", id])}>
          <strong>{id}</strong>
        </a>
        {description && (
          <div className="aside">
            <Text>{description}</Text>
          </div>
        )}
      </td>
      <td>
        {schedule && <span className="tag mono">{schedule.cron}</span>}
        {webhook && <span className="tag">webhook</span>}
      </td>
      <td className="mono aside">{shortVersion(version)}</td>
      <td className="aside">
        <Time at={deployedAt} />
      </td>
    </tr>
  );
}

export function Workflows(): ReactNode {
  return (
    <>
      <Heading title="Workflows" />
      <Loaded query={useWorkflows()}>
        {({ workflows }) => (
          <div className="card flush">
            {workflows.length ? (
              <Table label="Workflows" columns={["Workflow", "Triggers", "Version", "Deployed"]}>
                {workflows.map((workflow) => (
                  <Row key={workflow.id} workflow={workflow} />
                ))}
              </Table>
            ) : (
              <Empty title="No workflow is deployed">
                Deploy one with <code>wasmstep deploy FILE</code>, or name it after <code>wasmstep serve</code>.
              </Empty>
            )}
          </div>
        )}
      </Loaded>
    </>
  );
}

function Start({ workflow }: { workflow: Detail }): ReactNode {
  const tenants = useTenants().data?.tenants ?? [];
  const [tenant, setTenant] = useState("");
  const start = async (input: string): Promise<void> => {
    const body = JSON.stringify({ input: parse(input), tenant: tenant || undefined });
    go(link(["runs", (await change<Run>("POST", ["workflows", workflow.id, "runs"], body)).runId]));
  };
  return (
    <section className="card stack" aria-label="Start a run">
      <h2>Start a run</h2>
      <SchemaForm schema={workflow.input ?? {}} noun="input" action="Start run" send={start}>
        {tenants.length > 0 && (
          <label>
            <span className="name">For the tenant</span> <small>optional</small>
            <select value={tenant} onChange={({ target }) => setTenant(target.value)}>
              <option value="">None</option>
              {tenants.map((name) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          </label>
        )}
      </SchemaForm>
    </section>
  );
}

function Triggers({ workflow: { id, schedule, webhook } }: { workflow: Deployment }): ReactNode {
  return (
    (schedule || webhook) && (
      <section className="card stack" aria-label="Triggers">
        <h2>Triggers</h2>
        <Facts
          of={{
            Schedule: schedule && (
              <>
                <code>{schedule.cron}</code> {schedule.zone}
              </>
            ),
            "Next run": schedule?.nextAt && <Time at={schedule.nextAt} />,
            "Last run": schedule?.lastRun && <a href={link(["runs", schedule.lastRun])}>{schedule.lastRun}</a>,
            Webhook: webhook && <code>POST /hooks/{id}</code>,
          }}
        />
        {schedule?.lastError && <Fault failure={schedule.lastError}>at the last scheduled start</Fault>}
      </section>
    )
  );
}

function Versions({ workflow, shown }: { workflow: Deployment; shown: string }): ReactNode {
  return (
    <section className="card flush">
      <h2>Versions</h2>
      <Some
        of={[workflow, ...workflow.earlier]}
        batch={10}
        within={(rows) => (
          <Table label="Versions" columns={["Version", "Deployed", "By"]}>
            {rows}
          </Table>
        )}
      >
        {({ version, deployedAt, deployedBy }, index) => (
          <tr key={index} aria-current={version === shown}>
            <td>
              <a className="mono whole" href={link(["workflows", workflow.id], { version })}>
                {shortVersion(version)}
              </a>{" "}
              {index === 0 && <span className="tag">live</span>}
            </td>
            <td className="aside">
              <Time at={deployedAt} />
            </td>
            <td className="aside">{deployedBy}</td>
          </tr>
        )}
      </Some>
    </section>
  );
}

function Reach({ outline }: { outline: Outline }): ReactNode {
  const steps = allNodes(outline).filter(({ node }) => runsCode(node));
  return (
    steps.length > 0 && (
      <section className="card flush">
        <h2>What each step may touch</h2>
        <Some
          of={steps}
          batch={50}
          within={(rows) => (
            <Table label="Access" columns={["Step", "May touch"]}>
              {rows}
            </Table>
          )}
        >
          {({ path, node }) => (
            <tr key={path}>
              <td>{path}</td>
              <td>
                <Access node={node} />
              </td>
            </tr>
          )}
        </Some>
      </section>
    )
  );
}

/** A run's version can be shown even if its workflow is not deployed. */
function Version({ id, version, workflow }: { id: string; version: string; workflow?: Detail }): ReactNode {
  const [here, { node }] = [useHere(), useRoute().params];
  const [mayRun, isLive] = [useMay("run"), version === workflow?.version];
  return (
    <Loaded query={useOutline(id, version)}>
      {({ outline }) => {
        const chosen = allNodes(outline).find(({ path }) => path === node);
        return (
          <>
            <Heading
              title={id}
              beside={!isLive && <span className="tag">{shortVersion(version)} is not the live version</span>}
            >
              <a className="button" href={link(["runs"], { workflow: id })}>
                Its runs
              </a>
            </Heading>
            {outline.description && (
              <p className="aside lead">
                <Text>{outline.description}</Text>
              </p>
            )}
            <div className="split">
              <div className="stack">
                <Graph outline={outline} selected={node} linkTo={(path) => here({ node: path })} />
                <Reach outline={outline} />
              </div>
              <div className="stack">
                {chosen && (
                  <Inspector key={chosen.path} title={chosen.path} close={here({ node: undefined })}>
                    <NodeFacts node={chosen.node} />
                  </Inspector>
                )}
                {workflow && isLive && mayRun && <Start key={version} workflow={workflow} />}
                {workflow && (
                  <>
                    <Triggers workflow={workflow} />
                    <Versions workflow={workflow} shown={version} />
                  </>
                )}
              </div>
            </div>
          </>
        );
      }}
    </Loaded>
  );
}

export function WorkflowPage({ id }: { id: string }): ReactNode {
  const { version } = useRoute().params;
  const workflow = useApi<Detail>(["workflows", id]);
  if (version && workflow.isError) return <Version id={id} version={version} />;
  return (
    <Loaded query={workflow}>
      {(found) => <Version id={id} version={version ?? found.version} workflow={found} />}
    </Loaded>
  );
}
