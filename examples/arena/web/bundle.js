// Writes the page's script to standard output. A game outside this checkout would install the
// tickwire package and use any bundler; here tsconfig.json points at the library's source.
import { createRequire } from "node:module";

const { buildSync } = createRequire(new URL("../../../web/", import.meta.url))("esbuild");
const { outputFiles } = buildSync({
  entryPoints: ["main.ts"],
  bundle: true,
  format: "esm",
  target: "es2022",
  minify: true,
  write: false,
});
process.stdout.write(outputFiles[0].contents);
