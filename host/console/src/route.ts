/** The place in the console is kept after the `#`, so the server has one page to serve, under any prefix. */
import { useSyncExternalStore } from "react";

export type Params = Record<string, string | undefined>;

export interface Route {
  path: string[];
  params: Params;
}

/** Each part is one segment, whatever characters it has. Parameters without a value are left out. */
export function address(path: string[], params: Params = {}): string {
  const query = new URLSearchParams(Object.entries(params).flatMap(([key, value]) => (value ? [[key, value]] : [])));
  return path.map(encodeURIComponent).join("/") + (query.size ? `?${query}` : "");
}

export const link = (path: string[], params?: Params): string => `#/${address(path, params)}`;

export function go(href: string): void {
  location.hash = href;
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function subscribe(changed: () => void): () => void {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

export function useRoute(): Route {
  const [path = "", query] = useSyncExternalStore(subscribe, () => location.hash.slice(1)).split("?");
  return { path: path.split("/").filter(Boolean).map(decode), params: Object.fromEntries(new URLSearchParams(query)) };
}
