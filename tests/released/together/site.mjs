// Answers every request as a model would.
import { createServer } from "node:http";

const choices = [{ message: { role: "assistant", content: "Hello" }, finish_reason: "stop" }];
const body = JSON.stringify({ model: "mock", choices, usage: { prompt_tokens: 3, completion_tokens: 1 } });
const server = createServer((_, reply) => reply.setHeader("content-type", "application/json").end(body));
server.listen(8917, "127.0.0.1", () => console.log("ready"));
