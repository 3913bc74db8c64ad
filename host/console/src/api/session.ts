/** The token that this browser is signed in with, and what it may do. */
import { createContext, use, useSyncExternalStore } from "react";
import { SCOPES, type Scope, type Token } from "./types.ts";

const KEY = `wasmstep token ${location.pathname}`;

export const secret = (): string | null => localStorage.getItem(KEY);

export function setSecret(token: string | null): void {
  if (token) localStorage.setItem(KEY, token);
  else localStorage.removeItem(KEY);
  // The browser itself tells only the other tabs.
  dispatchEvent(new Event("storage"));
}

function subscribe(changed: () => void): () => void {
  addEventListener("storage", changed);
  return () => removeEventListener("storage", changed);
}

export const useSecret = (): string | null => useSyncExternalStore(subscribe, secret);

/** Signs in by a link that ends in `#token=…`, and takes the token out of the address. */
export function takeTokenFromAddress(): void {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (token === null) return;
  history.replaceState(null, "", "#/");
  setSecret(token);
}

export const Me = createContext<Token>({ name: "", scope: "read" });

/** Only decides which controls are offered. The server decides what is allowed. */
export const useMay = (scope: Scope): boolean => SCOPES.indexOf(use(Me).scope) >= SCOPES.indexOf(scope);
