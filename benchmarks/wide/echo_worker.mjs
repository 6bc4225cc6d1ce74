// node echo_worker.mjs SUBJECT CONCURRENCY: `sync_echo` of agents.py, on the TypeScript worker.
import { Worker } from "../../examples/typescript_worker/dist/worker.js";

const run = ({ input, version }) => ({
  output: { input, padding: version.padding },
  scores: Object.fromEntries(Array.from({ length: version.scores }, (_, n) => [`score${n}`, n % 2])),
});
const worker = new Worker({ subjects: [process.argv[2]], concurrency: Number(process.argv[3]), run });
process.once("SIGTERM", () => worker.stop());
await worker.serve();
