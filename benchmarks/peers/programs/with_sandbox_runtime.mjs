// Runs each argument under sandbox-runtime's library, and prints the results as a JSON list.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";

async function run(command) {
  const child = spawn(await SandboxManager.wrapWithSandbox(command), { shell: true });
  let printed = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (printed += text));
  const [code] = await once(child, "close");
  SandboxManager.cleanupAfterCommand();
  return `${printed}[exit code ${code}]`;
}

await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});
const results = [];
for (const command of process.argv.slice(2)) results.push(await run(command));
await SandboxManager.reset();
console.log(JSON.stringify(results));
