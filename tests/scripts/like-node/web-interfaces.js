import { inspect } from "node:util";

const attempt = (work) => {
  try {
    return work();
  } catch (error) {
    return error.name;
  }
};

function iteration(list) {
  for (const name of "abc") list.append(name, name.toUpperCase());
  const keys = list.keys();
  const [first] = keys;
  const seen = [];
  list.forEach((value, name) => {
    seen.push(name + value);
    if (name === "a") list.append("d", "D");
  });
  return [first, [...keys], seen, [...list.values()], `${keys}`, list[Symbol.iterator] === list.entries];
}

const owns = (type, ...names) => names.map((name) => Object.hasOwn(type.prototype, name));

export default () => ({
  iteration: [new Headers(), new FormData(), new URLSearchParams()].map(iteration),
  shown: inspect(new URLSearchParams("a=1&b=2").keys()),
  members: [
    owns(Request, "headers", "body", "json"),
    owns(Response, "headers", "bodyUsed", "text"),
    owns(Headers, "keys", "forEach", Symbol.iterator),
    owns(CompressionStream, "readable", "writable"),
  ],
  statics: [Object.keys(URL).sort(), attempt(() => URL.canParse()), URL.revokeObjectURL("blob:a")],
  noQuery: `${new URLSearchParams(null)}`,
  slashes: ["///b.example/c", "/\\/b.example", "///", "http://"].map((url) => attempt(() => new URL(url, "https://a.example").href)),
});
