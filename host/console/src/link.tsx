/** Puts the inbox's form in the place of the plain one on the page behind an approval link. */
import { createRoot } from "react-dom/client";
import { send } from "./api/send.ts";
import type { Wait } from "./api/types.ts";
import { Question } from "./form/question.tsx";
import { keepsDigits, parse } from "./json.ts";

async function answer(body: string): Promise<void> {
  await send(location.pathname, { method: "POST", body });
  location.reload();
}

const plain = document.querySelector<HTMLElement>("[data-wait]");
// Someone on a slow connection may have begun to fill in the plain form.
if (plain?.dataset.wait && keepsDigits && !plain.querySelector(":focus")) {
  createRoot(plain).render(<Question wait={parse<Wait>(plain.dataset.wait)} send={answer} />);
}
