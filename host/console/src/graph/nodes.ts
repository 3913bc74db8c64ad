/** Paths and look-ups in a workflow's outline. */
import type { Counts, Outline, OutlineList } from "../api/types.ts";

export interface Placed {
  /** The ids of the nodes around it and its own, without `[n]`. */
  path: string;
  node: Outline;
  /** The path of the outermost `foreach` or `loop` around it, in which it stands for many steps. */
  loop?: string;
  /** The path of the node whose `undo` it is in. */
  undoes?: string;
}

export const inside = (outer: string, id: string): string => (outer ? `${outer}/${id}` : id);

export const nodeOf = (step: string): string => step.replace(/\[\d+\]/g, "");

/** A node of an `undo` or `onError` has that role before its id if the owner is code, or has a step of that id. */
export function nameIn(owner: Outline, { role }: OutlineList, { id }: Outline): string {
  const steps = owner.kind === "workflow" ? owner.lists?.find((list) => list.role === "steps") : undefined;
  const isTaken = owner.kind === "code" || steps?.nodes.some((step) => step.id === id);
  return (role === "undo" || role === "onError") && isTaken ? `${role}:${id}` : id;
}

export function allNodes(outline: Outline, outer = "", outerLoop?: string): Placed[] {
  return (outline.lists ?? []).flatMap((list) => {
    const loop = outerLoop ?? (list.role === "do" && outline.kind !== "branch" ? outer : undefined);
    return list.nodes.flatMap((node) => {
      const path = inside(outer, nameIn(outline, list, node));
      return [{ path, node, loop, undoes: list.role === "undo" ? outer : undefined }, ...allNodes(node, path, loop)];
    });
  });
}

export const nodeAt = (outline: Outline, step: string): Outline | undefined =>
  allNodes(outline).find(({ path }) => path === nodeOf(step))?.node;

export const countsAt = (counts: Record<string, Counts> | undefined, path: string): Counts =>
  (counts && Object.hasOwn(counts, path) && counts[path]) || {};

export const total = (counts: Counts): number => Object.values(counts).reduce((sum, some) => sum + some, 0);

/** For each node that has an `undo`, the path of that undo's last node. */
export const lastUndos = (nodes: Placed[]): Map<string, string> =>
  new Map(nodes.flatMap(({ undoes, path }) => (undoes === undefined ? [] : [[undoes, path]])));

/** The nodes of which every step that succeeded has been undone. */
export function undoneNodes(nodes: Placed[], counts: Record<string, Counts>): Set<string> {
  const done = (path: string): number => countsAt(counts, path).success ?? 0;
  return new Set([...lastUndos(nodes)].flatMap(([path, undo]) => (done(undo) >= Math.max(1, done(path)) ? path : [])));
}
