// Usage: node extract.mjs FOLDER FACTORY...
// Writes FOLDER/NAME.json with the ABI and the bytecode of each TypeChain factory, which itself needs ethers to load.
import { readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { runInNewContext } from "node:vm";

const [folder, ...factories] = process.argv.slice(2);
for (const factory of factories) {
  const [constants] = readFileSync(factory, "utf8").match(/^const _abi = [^]*^const _bytecode = .*$/m);
  const artifact = runInNewContext(`${constants} JSON.stringify({ abi: _abi, bytecode: _bytecode })`);
  writeFileSync(join(folder, basename(factory).replace("__factory.js", ".json")), artifact);
}
