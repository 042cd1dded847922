// Usage: node contracts/compile.mjs FOLDER
// Writes FOLDER/artifacts/NAME.json for each contract in the folder's .sol files.
import { mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import solc from "solc";

const folder = process.argv[2];
const files = readdirSync(folder).filter((name) => name.endsWith(".sol"));
const input = {
  language: "Solidity",
  sources: Object.fromEntries(files.map((name) => [name, { content: readFileSync(join(folder, name), "utf8") }])),
  settings: {
    // Paris code runs on chains that lack PUSH0 and MCOPY.
    evmVersion: "paris",
    optimizer: { enabled: true, runs: 200 },
    metadata: { appendCBOR: false },
    outputSelection: { "*": { "*": ["abi", "evm.bytecode.object", "evm.deployedBytecode.object"] } },
  },
};
const require = createRequire(import.meta.url);
const output = JSON.parse(solc.compile(JSON.stringify(input), { import: (path) => ({ contents: readFileSync(require.resolve(path), "utf8") }) }));

const errors = (output.errors ?? []).filter((error) => error.severity === "error");
if (errors.length > 0) {
  console.error(errors.map((error) => error.formattedMessage).join("\n"));
  process.exit(1);
}
const artifacts = join(folder, "artifacts");
rmSync(artifacts, { recursive: true, force: true });
mkdirSync(artifacts);
for (const [name, { abi, evm }] of files.flatMap((file) => Object.entries(output.contracts[file]))) {
  // A rehearsal is never deployed, so its code is wanted as it would stand on a chain.
  const code = name === "Rehearsal" ? evm.deployedBytecode : evm.bytecode;
  writeFileSync(join(artifacts, `${name}.json`), JSON.stringify({ abi, bytecode: `0x${code.object}` }) + "\n");
}
