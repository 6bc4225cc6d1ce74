// evalplane conformance -- node dist/conformance.js
import { setTimeout as sleep } from "node:timers/promises";
import { type Run, Worker } from "./worker.js";

async function obey({ input, version, signal }: Run) {
  await sleep(input.wait * 1e3, undefined, { signal });
  if (input.fail) throw new Error(input.fail);
  return { output: { text: input.text.repeat(input.repeat), version } };
}

const worker = new Worker({ subjects: ["harness:conformance"], run: obey, concurrency: 2 });
process.once("SIGTERM", () => worker.stop());
await worker.serve();
