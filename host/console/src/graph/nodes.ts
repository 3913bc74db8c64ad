/** Finding one's way in a workflow's outline. */
import type { Outline } from "../api/types.ts";

export interface Placed {
  /** The ids of the nodes around it and its own, without `[n]`. */
  path: string;
  node: Outline;
  /** Whether a `foreach` or `loop` is around it, so that it stands for many steps. */
  repeats: boolean;
}

export const inside = (outer: string, id: string): string => (outer ? `${outer}/${id}` : id);

export const nodeOf = (step: string): string => step.replace(/\[\d+\]/g, "");

export function allNodes(outline: Outline, outer = "", isInLoop = false): Placed[] {
  return (outline.lists ?? []).flatMap(({ role, nodes }) => {
    const repeats = isInLoop || (role === "do" && outline.kind !== "branch");
    return nodes.flatMap((node) => {
      const path = inside(outer, node.id);
      return [{ path, node, repeats }, ...allNodes(node, path, repeats)];
    });
  });
}
