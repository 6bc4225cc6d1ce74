// The example's worker, with its frames recorded. It mirrors python_worker.py.
// node typescript_worker.mjs FRAMES_FILE CONCURRENCY SUBJECT...
import { openSync, writeSync } from "node:fs";
import { parse } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as pb from "../../examples/typescript_worker/dist/generated/evalplane/v1/leases.js";
import { ErrorKind, RunFailure, Worker } from "../../examples/typescript_worker/dist/worker.js";

const [framesFile, concurrency, ...subjects] = process.argv.slice(2);
const { name } = parse(framesFile);
const frames = openSync(framesFile, "a");

async function answer({ claim, input, version }) {
  await sleep(Math.random() * (claim.attempt === 1 ? 150 : 1500));
  const luck = Math.random();
  if (luck < 0.005) throw new Error("the agent failed as planned");
  if (luck < 0.01) {
    throw new RunFailure("the model is away", { kind: ErrorKind.ERROR_KIND_INFRASTRUCTURE });
  }
  const correct = (input % 10) / 10 < Object.values(version).reduce((a, b) => a + b, 0.1);
  return { output: `${name}, attempt ${claim.attempt}: ${luck}`, scores: { correct } };
}

function record(sender, kind, frame) {
  const encoded = Buffer.from(kind.encode(frame).finish()).toString("base64");
  writeSync(frames, `${process.hrtime.bigint()} ${sender} ${encoded}\n`);
}

class RecordedWorker extends Worker {
  send(frame) {
    record("worker", pb.WorkerFrame, pb.WorkerFrame.create(frame));
    super.send(frame);
  }
}

const worker = new RecordedWorker({
  subjects,
  run: answer,
  concurrency: Number(concurrency),
  workerId: name,
  onFrame: (frame) => record("server", pb.ServerFrame, frame),
});
console.log("started");
await worker.serve();
