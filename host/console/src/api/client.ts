/** Reading and changing things through the public API. */
import { QueryClient, type UseQueryResult, useQuery } from "@tanstack/react-query";
import { createParser } from "eventsource-parser";
import { parse } from "../json.ts";
import { address, type Params } from "../route.ts";
import { send } from "./send.ts";
import { secret } from "./session.ts";

const SHORTEST_PAUSE = 1000;

/** A page that is slow to load, such as a huge run, rests this many times as long before it asks again. */
const REST = 5;

export const queries: QueryClient = new QueryClient({
  // Structural sharing would copy exact numbers into plain objects. A server on loopback is reachable offline.
  defaultOptions: {
    queries: { retry: false, structuralSharing: false, networkMode: "always", gcTime: 10_000 },
    mutations: { networkMode: "always" },
  },
});

function call(path: string[], params: Params | undefined, init: RequestInit): Promise<string> {
  return send(`v1/${address(path, params)}`, { ...init, headers: { authorization: `Bearer ${secret()}` } });
}

/** Makes a change, and has all that is on the page read again. `body` is JSON text. */
export async function change<T>(method: "POST" | "DELETE", path: string[], body?: string): Promise<T> {
  try {
    return parse<T>(await call(path, undefined, { method, body }));
  } finally {
    void queries.invalidateQueries();
  }
}

interface Reading<T> {
  params?: Params;
  /** Whether to keep reading it while the page is in view. */
  live?: boolean | ((data: T) => boolean);
  /** It is read again when this changes, and what was read before stays meanwhile. */
  version?: string;
  /** What to show until the first reply. */
  known?: T;
  enabled?: boolean;
  decode?: (text: string) => T;
  /** For a list, whose page may be empty and yet have a `next`: pages are read until one is not. */
  isEmpty?: (page: T) => boolean;
}

const nextOf = (page: unknown): string | undefined => (page as { next: string | null }).next ?? undefined;

export function useApi<T>(path: string[], reading: Reading<T> = {}): UseQueryResult<T> {
  const { params, live = false, version, known, enabled, decode = parse<T>, isEmpty } = reading;
  const url = address(path, params);
  return useQuery({
    queryKey: [secret(), url, version],
    enabled,
    queryFn: async ({ signal }) => {
      const began = performance.now();
      let value = decode(await call(path, params, { signal }));
      while (isEmpty?.(value) && nextOf(value)) {
        value = decode(await call(path, { ...params, after: nextOf(value) }, { signal }));
      }
      return { value, took: performance.now() - began };
    },
    select: ({ value }) => value,
    placeholderData: (before, query) =>
      query?.queryKey[0] === secret() && query.queryKey[1] === url ? before : known && { value: known, took: 0 },
    refetchInterval: ({ state: { data } }) => {
      const isLive = typeof live === "boolean" ? live : data !== undefined && live(data.value);
      return isLive && Math.max(SHORTEST_PAUSE, REST * (data?.took ?? 0));
    },
  });
}

export function decodeEvents<T>(stream: string): T[] {
  const events: T[] = [];
  createParser({ onEvent: ({ data }) => events.push(JSON.parse(data)) }).feed(stream);
  return events;
}
