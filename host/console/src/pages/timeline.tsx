/** One page of a run's steps, with a bar for when each ran. The server filters and pages, so any run stays light. */
import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { type Run, STATUSES, type StepList } from "../api/types.ts";
import { Empty, Mark } from "../parts/basics.tsx";
import { plural } from "../parts/format.ts";
import { Filter, Loaded, Pager, Search, useHere } from "../parts/page.tsx";
import { useRoute } from "../route.ts";
import { took } from "./runs.tsx";

export const hasNoStep = ({ steps }: StepList): boolean => !Object.keys(steps).length;

function Bars({ run, list }: { run: Run; list: StepList }): ReactNode {
  const [here, chosen] = [useHere(), useRoute().params.step];
  // An object puts keys such as `2` first, whatever order they came in.
  const steps = Object.entries(list.steps).sort(([, a], [, b]) => a.startedAt - b.startedAt);
  if (!steps.length) return <Empty title="No step matches" />;
  const now = run.endedAt ?? Date.now();
  const start = Math.min(...steps.map(([, step]) => step.startedAt));
  const span = Math.max(1, ...steps.map(([, step]) => (step.endedAt ?? now) - start));
  const share = (millis: number): string => `${(100 * Math.max(0, millis)) / span}%`;
  return steps.map(([path, step]) => {
    const own = path.lastIndexOf("/") + 1;
    return (
      <a key={path} className="span" href={here({ step: path })} aria-current={path === chosen}>
        <Mark status={step.status} />
        <span title={path}>
          <span className="aside">{path.slice(0, own)}</span>
          {path.slice(own)}
          {(step.attempts ?? 1) > 1 && <small> {step.attempts} tries</small>}
          {step.reused && <small> reused</small>}
        </span>
        <span className="track">
          <i
            className={step.status}
            style={{ left: share(step.startedAt - start), width: share((step.endedAt ?? now) - step.startedAt) }}
          />
        </span>
        <span className="aside">{took(step)}</span>
      </a>
    );
  });
}

export function Timeline({ run, steps }: { run: Run; steps: UseQueryResult<StepList> }): ReactNode {
  const [here, { node, under }] = [useHere(), useRoute().params];
  const counts = Object.values(steps.data?.counts ?? {}).flatMap((byStatus) => Object.values(byStatus));
  return (
    <section className="card flush timeline" aria-label="Timeline">
      <header className="row">
        <h2>
          Timeline{" "}
          {steps.data && (
            <small>
              {plural(
                counts.reduce((sum, some) => sum + some, 0),
                "step",
              )}
            </small>
          )}
        </h2>
        {node && (
          <a className="button" href={here({ node: undefined, after: undefined })} title="Show every node">
            Only {node} ×
          </a>
        )}
        <Filter name="status" options={STATUSES} />
        <Search label="Path, such as each[7]" initial={under} to={(text) => here({ under: text, after: undefined })} />
      </header>
      <Loaded query={steps}>
        {(list) => (
          <>
            <Bars run={run} list={list} />
            <Pager next={list.next} />
          </>
        )}
      </Loaded>
    </section>
  );
}
