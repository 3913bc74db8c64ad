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
  // The workflow's input may be large, so values are fetched when they are first read.
  const fetched = new Map<() => string | undefined, unknown>();
  const once = (fetch: () => string | undefined): unknown => {
    if (!fetched.has(fetch)) fetched.set(fetch, read(fetch()));
    return fetched.get(fetch);
  };
  return {
    ...host.info(),
    input: read(input),
    get inputData() {
      return once(host.inputData);
    },
    get config() {
      return once(host.config);
    },
    get resumeData() {
      return once(host.resumeData);
    },
    get suspendPayload() {
      return once(host.suspendPayload);
    },
    getStepResult: <Output>(id: string) => read(host.getStepResult(id)) as Output,
    suspend: (payload) => host.suspend(write(payload)),
    retryAfter: (milliseconds) => host.retryAfter(BigInt(Math.max(0, Math.ceil(milliseconds)))),
  };
}
