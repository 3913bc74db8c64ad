/** Turns a wasmstep script into the exports of a component, for jco. */
import * as host from "wasmstep:step/ctx@0.1.0";
import { read, write } from "./json.ts";

/** A module in the form of a script: a default function of `ctx`, and what it says about itself. */
export interface Script {
  default(ctx: Ctx): unknown;
  description?: string;
  input?: object | boolean;
  output?: object | boolean;
  config?: object | boolean;
  answer?: object | boolean;
  suspend?: "again" | "next";
}

interface Exports {
  step: { execute(input: string): Promise<string> };
  meta: { describe(): string };
}

export function component(script: Script): Exports {
  const { description, input, output, config, answer, suspend } = script;
  const described = write({ description, input, output, config, answer, suspend });
  return {
    step: {
      async execute(input) {
        try {
          return write(await script.default(context(input)));
        } catch (thrown) {
          throw failure(thrown);
        }
      },
    },
    meta: { describe: () => described },
  };
}

/** jco traps on a thrown `Error`, and hands the host any other object as the step's failure. */
function failure(thrown: unknown): { message: string; permanent: boolean } {
  const { message, stack, permanent } = Object(thrown);
  if (stack) console.error(`${thrown}\n${stack}`);
  return { message: String(message ?? thrown).toWellFormed(), permanent: permanent === true };
}

function context(input: string): Ctx {
  const ctx = {
    input: read(input),
    getStepResult: (id: string) => read(host.getStepResult(id)),
    suspend: (payload?: unknown) => host.suspend(write(payload)),
    retryAfter: (milliseconds: number) => host.retryAfter(BigInt(Math.max(0, Math.ceil(milliseconds)))),
  };
  return new Proxy(ctx, { get: fetchOnce }) as Ctx;
}

const FETCHED: Record<PropertyKey, (() => unknown) | undefined> = Object.assign(Object.create(null), {
  inputData: () => read(host.inputData()),
  config: () => read(host.config()),
  resumeData: () => read(host.resumeData()),
  suspendPayload: () => read(host.suspendPayload()),
  runId: () => host.info().runId,
  workflowId: () => host.info().workflowId,
  stepId: () => host.info().stepId,
  attempt: () => host.info().attempt,
  idempotencyKey: () => host.info().idempotencyKey,
});

/** The workflow's input may be large, so nothing is fetched until it is read. */
function fetchOnce(ctx: Record<PropertyKey, unknown>, key: PropertyKey): unknown {
  if (!(key in ctx) && FETCHED[key]) ctx[key] = FETCHED[key]();
  return ctx[key];
}
