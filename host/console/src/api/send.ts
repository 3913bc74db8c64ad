/** One call to the server, with its refusal as an error. */

export class Refusal extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export const isRefusal = (error: unknown, code: string): boolean => error instanceof Refusal && error.code === code;

export async function send(url: string, init: RequestInit): Promise<string> {
  const headers = new Headers(init.headers);
  if (init.body) headers.set("content-type", "application/json");
  const response = await fetch(url, { ...init, headers, cache: "no-store" }).catch(() => {
    throw new Error("The server cannot be reached. Check that it is running and that you are online.");
  });
  if (response.ok) return response.text();
  const { error } = await response.json().catch(() => ({}));
  throw error?.code ? new Refusal(error.code, error.message) : new Error(`The server replied ${response.status}.`);
}
