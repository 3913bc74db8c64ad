import { type ReactNode, use } from "react";
import { useApi } from "../api/client.ts";
import { Me } from "../api/session.ts";
import type { LogEntry, Plugin, Tenant, Usage } from "../api/types.ts";
import { Empty, Facts, Some, Time } from "../parts/basics.tsx";
import { bytes, count, duration, shortVersion } from "../parts/format.ts";
import { Heading, Loaded, Table } from "../parts/page.tsx";
import { Laid, LongText } from "../parts/value.tsx";
import { link } from "../route.ts";
import { useTenants } from "./runs.tsx";
import { Lines } from "./step.tsx";

function Row({ id }: { id: string }): ReactNode {
  const { data } = useApi<Usage>(["tenants", id, "usage"]);
  return (
    <tr>
      <td>
        <a className="whole" href={link(["tenants", id])}>
          <strong>{id}</strong>
        </a>
      </td>
      <td>{data && count(data.runs)}</td>
      <td>{data && duration(data.cpuMs)}</td>
      <td>{data && bytes(data.storage)}</td>
    </tr>
  );
}

export function Tenants(): ReactNode {
  return (
    <>
      <Heading title="Tenants" />
      <Loaded query={useTenants()}>
        {({ tenants }) => (
          <div className="card flush">
            {tenants.length ? (
              <Some
                of={tenants}
                batch={25}
                within={(rows) => (
                  <Table label="Tenants" columns={["Tenant", "Runs", "CPU time", "Storage"]}>
                    {rows}
                  </Table>
                )}
              >
                {(id) => <Row key={id} id={id} />}
              </Some>
            ) : (
              <Empty title="No tenants">
                A tenant uploads its own steps into your workflows, under quotas. Make one with{" "}
                <code>wasmstep tenant</code>.
              </Empty>
            )}
          </div>
        )}
      </Loaded>
    </>
  );
}

function Gauge({
  title,
  used,
  limit,
  as,
}: {
  title: string;
  used: number;
  limit?: number;
  as: (amount: number) => string;
}): ReactNode {
  return (
    <div className="card gauge">
      <h3>{title}</h3>
      <p>
        <strong>{as(used)}</strong> {limit !== undefined && <span className="aside">of {as(limit)}</span>}
      </p>
      {limit !== undefined && <progress aria-label={title} value={JSON.stringify(used)} max={JSON.stringify(limit)} />}
    </div>
  );
}

function Gauges({ usage, limits = {} }: { usage: Usage; limits?: Tenant["limits"] }): ReactNode {
  const today = usage.days.find(({ day }) => day === new Date().toISOString().slice(0, 10));
  return (
    <div className="gauges">
      <Gauge title="Runs today" used={today?.runs ?? 0} limit={limits.runsPerDay} as={count} />
      <Gauge title="CPU time today" used={today?.cpuMs ?? 0} limit={limits.cpuPerDay} as={duration} />
      <Gauge title="Storage" used={usage.storage} limit={limits.storage} as={bytes} />
    </div>
  );
}

function Days({ days }: { days: Usage["days"] }): ReactNode {
  return (
    <section className="card flush">
      <h2>
        Usage by day <small>UTC</small>
      </h2>
      {days.length ? (
        <Some
          of={days.toSorted((a, b) => b.day.localeCompare(a.day))}
          batch={14}
          within={(rows) => (
            <Table label="Days" columns={["Day", "Runs", "CPU time"]}>
              {rows}
            </Table>
          )}
        >
          {({ day, runs, cpuMs }) => (
            <tr key={day}>
              <td>{day}</td>
              <td>{count(runs)}</td>
              <td>{duration(cpuMs)}</td>
            </tr>
          )}
        </Some>
      ) : (
        <Empty title="No runs yet" />
      )}
    </section>
  );
}

function Plugins({ id }: { id: string }): ReactNode {
  return (
    <section className="card flush">
      <h2>Plugins</h2>
      <Loaded query={useApi<{ plugins: Plugin[] }>(["tenants", id, "plugins"])}>
        {({ plugins }) =>
          plugins.length ? (
            <Table label="Plugins" columns={["Name", "Version", "Size", "Uploaded"]}>
              {plugins.map(({ name, kind, version, size, uploadedAt }) => (
                <tr key={name}>
                  <td>
                    {name} <span className="tag">{kind}</span>
                  </td>
                  <td className="mono aside">{shortVersion(version)}</td>
                  <td className="aside">{bytes(size)}</td>
                  <td className="aside">
                    <Time at={uploadedAt} />
                  </td>
                </tr>
              ))}
            </Table>
          ) : (
            <Empty title="No plugins yet" />
          )
        }
      </Loaded>
    </section>
  );
}

export function TenantPage({ id }: { id: string }): ReactNode {
  // A tenant's own token reaches neither its rules and quotas nor any run.
  const isOwn = use(Me).tenant !== undefined;
  const settings = useApi<Tenant>(["tenants", id], { enabled: !isOwn }).data;
  const secrets = useApi<{ secrets: string[] }>(["tenants", id, "secrets"]).data?.secrets;
  const logs = useApi<{ logs: LogEntry[] }>(["tenants", id, "logs"]).data?.logs ?? [];
  return (
    <Loaded query={useApi<Usage>(["tenants", id, "usage"], { live: true })}>
      {(usage) => (
        <>
          <Heading title={id}>
            {!isOwn && (
              <a className="button" href={link(["runs"], { tenant: id })}>
                Its runs
              </a>
            )}
          </Heading>
          <Gauges usage={usage} limits={settings?.limits} />
          <div className="split">
            <div className="stack">
              <Plugins id={id} />
              {logs.length > 0 && (
                <div className="card">
                  <Lines title="Plugin logs, newest first" of={logs.toReversed()}>
                    {({ plugin, code, message }) => (
                      <>
                        <strong>{plugin}</strong> <LongText>{code ? `${code}: ${message}` : message}</LongText>
                      </>
                    )}
                  </Lines>
                </div>
              )}
            </div>
            <div className="stack">
              <Days days={usage.days} />
              <section className="card stack">
                <h2>Settings</h2>
                <Facts
                  of={{
                    Secrets: secrets && (secrets.join(", ") || "None"),
                    "Steps at once": settings?.limits.concurrency,
                    "May call": settings && (settings.http.length ? <Laid value={settings.http} /> : "Nothing"),
                  }}
                />
              </section>
            </div>
          </div>
        </>
      )}
    </Loaded>
  );
}
