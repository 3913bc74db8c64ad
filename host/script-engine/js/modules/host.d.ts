interface Libraries {
  typescript: typeof import("../libraries/typescript.ts");
}
