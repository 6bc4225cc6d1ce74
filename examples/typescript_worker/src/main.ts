// node dist/main.js SUBJECT...
import { answer } from "./agent.js";
import { Worker } from "./worker.js";

const worker = new Worker({ subjects: process.argv.slice(2), run: answer });
for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => worker.stop());
await worker.serve().catch((error) => {
  console.error(`error: ${error.message}`);
  process.exit(1);
});
