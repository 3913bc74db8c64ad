const attempt = async (work) => {
  try {
    return await work();
  } catch (error) {
    return error.name;
  }
};

const describe = async ([name, value]) =>
  typeof value === "string" ? [name, value] : [name, value.name, value.type, await value.text()];

class LazyBlob extends Blob {
  size = 4;
  stream = () => new Blob(["lazy"]).stream();
}

export default async function () {
  const source = Uint8Array.of(33);
  const blob = new Blob(["hé", new Blob(["llo"]), source, 1], { type: "Text/Plain" });
  source[0] = 0;
  new Uint8Array(await blob.arrayBuffer()).fill(0);
  const file = new File([blob], "a/b.txt", { lastModified: new Date(5) });
  const form = new FormData();
  form.append("n", 1);
  form.append("blob", blob);
  form.append("n", "two\nlines");
  form.append('"quoted"', file, 'ré"sumé.txt');
  const replaced = new FormData();
  for (const name of "aba") replaced.append(name, name);
  replaced.set("a", "new");
  const read = async (body, type) => {
    const parsed = await new Response(body, type && { headers: { "content-type": type } }).formData();
    return Promise.all([...parsed].map(describe));
  };
  return {
    blob: [blob.size, blob.type, await blob.text(), `${blob}`],
    slices: await Promise.all([blob.slice(3), blob.slice(-2, -1), blob.slice(5, 2)].map((part) => part.text())),
    file: [file.name, file.type, file.lastModified, file instanceof Blob, file.slice() instanceof File, `${file}`],
    notParts: [await attempt(() => new Blob("text")), await attempt(() => new File(["text"]))],
    form: await Promise.all([...form].map(describe)),
    lookups: [form.getAll("n"), form.get("none"), form.has("blob"), [...form.keys()]],
    replaced: [...replaced],
    nameWithoutBlob: await attempt(() => form.append("a", "text", "a.txt")),
    bytesElsewhere: await new Response(new LazyBlob()).text(),
    multipart: await read(form),
    urlencoded: await read("a=1&b=%C3%A9+x", "application/x-www-form-urlencoded"),
    notForms: await Promise.all(["text/plain", "multipart/form-data; boundary=x"].map((type) => attempt(() => read("a", type)))),
  };
}
