import { transform } from "sucrase";

export function stripTypes(text: string): string {
  const { sourceMap } = transform(text, {
    transforms: ["typescript"],
    disableESTransforms: true,
    filePath: "script",
    sourceMapOptions: { compiledFilename: "script" },
  });
  // See ../stand-ins/align.ts.
  return sourceMap as unknown as string;
}
