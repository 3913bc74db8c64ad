/** What src/http.rs offers. */
interface Host {
  /** Sends a request through the event loop, and gives a function that abandons it. Added by the core library. */
  exchange(request: WireRequest, onReply: (reply: WireReply) => void): () => void;
  send(id: number, request: WireRequest): void;
  cancel(id: number): void;
  /** Blocks until a request has ended, or until the clock reads `until`. */
  wait(until: number | undefined): WireReply | undefined;
}

interface WireRequest {
  method: string;
  secure: boolean;
  authority: string;
  path: string;
  headers: [string, string][];
  body: Bytes | undefined;
}

type WireReply = { id: number } & ({ error: string } | { status: number; headers: [string, string][]; body: Bytes });

interface Libraries {
  fetch: typeof import("../libraries/fetch.ts");
}
