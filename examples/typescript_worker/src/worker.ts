// The worker's side of the lease protocol. The numbered steps are those of leases.proto.
import { randomInt, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import * as grpc from "@grpc/grpc-js";
import * as pb from "./generated/evalplane/v1/leases.js";
import { ErrorKind, type Usage } from "./generated/evalplane/v1/runs.js";

export { ErrorKind };

export interface Run {
  claim: pb.ClaimId;
  trial: number;
  input: any;
  expected: any;
  /** The content of the version under test. */
  version: any;
  /** By subject, contents to use in place of the live ones. */
  pins: Record<string, any>;
  traceId: string;
  /** Fires when the result is no longer wanted. The slot is free once the function returns. */
  signal: AbortSignal;
}

export interface Result {
  output: unknown;
  /** Null is unscored, which is not zero. */
  scores?: Record<string, number | boolean | null>;
  usage?: Usage;
}

/** Throw this to choose an error's kind. Anything else that is thrown is the agent's. */
export class RunFailure extends Error {
  constructor(
    message: string,
    readonly how: { kind?: ErrorKind; final?: boolean; retryAfterSeconds?: number },
  ) {
    super(message);
  }
}

export interface Options {
  subjects: string[];
  /** Must not block the event loop, which the heartbeats share. */
  run: (run: Run) => Result | Promise<Result>;
  concurrency?: number;
  pool?: string;
  workerId?: string;
  /** Sees each frame before the worker acts on it. */
  onFrame?: (frame: pb.ServerFrame) => void;
}

/** What ends with a welcomed stream. */
interface Stream {
  call: grpc.ClientDuplexStream<pb.WorkerFrame, pb.ServerFrame>;
  limits: pb.Limits;
  versions: Map<string, pb.AssignedVersion>;
  credit: number;
  sent: WeakSet<pb.RunResult>;
  saidGoodbye: boolean;
}

const { UNAUTHENTICATED, PERMISSION_DENIED, NOT_FOUND, INVALID_ARGUMENT } = grpc.status;
const FINAL_STATUSES = [UNAUTHENTICATED, PERMISSION_DENIED, NOT_FOUND, INVALID_ARGUMENT];
const PATIENCE_MS = 5_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Worker {
  private readonly running = new Map<string, { claim: pb.ClaimId; abort: AbortController }>();
  private readonly unacknowledged = new Map<string, pb.RunResult>();
  private readonly stopped = new AbortController();
  private readonly hello: Partial<pb.Hello>;
  private busySlots = 0;
  private stopping = false;
  private stream?: Stream;
  private nextFlush?: NodeJS.Immediate;

  constructor(private readonly options: Options) {
    this.hello = {
      workerId: options.workerId ?? `${hostname()}-${randomUUID()}`,
      process: randomInt(1, 2 ** 48),
      subjects: options.subjects,
      pool: options.pool,
      codeRevision: process.env.EVALPLANE_CODE_REVISION,
    };
  }

  /** Resolves after `stop`, and rejects when the server refuses this worker for good. */
  async serve(): Promise<void> {
    const addresses = (process.env.EVALPLANE_ADDRESS || "127.0.0.1:7420").split(",");
    for (let turn = 0, failures = 0; !this.stopped.signal.aborted; turn++) {
      const address = addresses[turn % addresses.length].trim();
      try {
        await this.converse(address, () => (failures = 0));
      } catch (error) {
        const { code, message } = error as grpc.ServiceError;
        if (code === undefined || FINAL_STATUSES.includes(code)) {
          this.abortAll();
          throw error;
        }
        if (failures === 0 && !this.stopping) console.error(`${address}: ${message}; reconnecting`);
      }
      if (this.stopping && this.claims().length === 0) return;
      await sleep(Math.min(50 * 2 ** failures++, 1_000) * (0.5 + Math.random() / 2));
    }
  }

  /** Claims no more, gives the runs in flight this long, and gives the rest back. */
  stop(graceMs = 60_000): void {
    this.stopping = true;
    setTimeout(() => this.abortAll(), graceMs).unref();
    setTimeout(() => this.stopped.abort(), graceMs + PATIENCE_MS).unref();
    this.flushSoon();
  }

  /** Steps 1, 4 and 6: one stream, from Hello to its end. */
  private async converse(address: string, onWelcome: () => void): Promise<void> {
    const client = connect(address);
    const metadata = new grpc.Metadata();
    metadata.set("authorization", `Bearer ${process.env.EVALPLANE_API_KEY ?? ""}`);
    const call = client.work(metadata);
    call.on("error", () => {}); // The loop sees errors, except those that come after it.
    const cancel = () => call.cancel();
    this.stopped.signal.addEventListener("abort", cancel);
    const impatience = setTimeout(cancel, PATIENCE_MS);
    let heartbeats: NodeJS.Timeout | undefined;
    try {
      call.write(pb.WorkerFrame.create({ hello: { ...this.hello, claims: this.claims() } }));
      for await (const frame of call as AsyncIterable<pb.ServerFrame>) {
        this.options.onFrame?.(frame);
        if (frame.welcome) {
          clearTimeout(impatience);
          onWelcome();
          const fresh = { versions: new Map(), credit: 0, sent: new WeakSet(), saidGoodbye: false };
          this.stream = { call, limits: frame.welcome.limits!, ...fresh };
          const { seconds, nanos } = frame.welcome.heartbeatInterval!;
          const beat = () => this.send({ heartbeat: { claims: this.claims() } });
          heartbeats = setInterval(beat, seconds * 1e3 + nanos / 1e6);
        }
        this.receive(this.stream!, frame);
        if (frame.drain) break;
      }
    } finally {
      this.stream = undefined;
      this.stopped.signal.removeEventListener("abort", cancel);
      clearTimeout(impatience);
      clearInterval(heartbeats);
      cancel();
      client.close();
    }
  }

  private receive(stream: Stream, { ack, assign, aborts }: pb.ServerFrame): void {
    for (const claim of ack?.stored ?? []) this.unacknowledged.delete(key(claim));
    for (const { claim } of ack?.refused ?? []) this.unacknowledged.delete(key(claim!));
    for (const version of assign?.versions ?? []) stream.versions.set(version.id, version);
    for (const run of assign?.runs ?? []) {
      if (this.stopping) this.send({ release: { claims: [run.claim!] } });
      else void this.execute(stream, run);
    }
    for (const { claim, reason } of aborts) this.abort(claim!, pb.AbortReason[reason]);
    this.flushSoon();
  }

  /** Step 3. */
  private async execute(stream: Stream, assigned: pb.AssignedRun): Promise<void> {
    const claim = assigned.claim!;
    const abort = new AbortController();
    const finish = (parts: pb.DeepPartial<pb.RunResult>) => {
      if (!this.running.has(key(claim))) return; // Aborted, so no result is wanted.
      this.unacknowledged.set(key(claim), pb.RunResult.create({ claim, ...parts }));
    };
    const timeOut = () => {
      const message = `the run timed out after ${assigned.timeoutSeconds} s`;
      finish({ error: { kind: ErrorKind.ERROR_KIND_AGENT, message, final: true } });
      this.abort(claim, "ABORT_REASON_TIMED_OUT");
    };
    const timeout = setTimeout(timeOut, Math.min(assigned.timeoutSeconds * 1e3, LONGEST_TIMER_MS));
    this.running.set(key(claim), { claim, abort });
    this.busySlots++;
    stream.credit--;
    try {
      const started = performance.now();
      const result = await this.options.run(opened(assigned, stream.versions, abort.signal));
      finish({ ...encoded(result, stream.limits), seconds: (performance.now() - started) / 1e3 });
    } catch (thrown) {
      const message = String(thrown).slice(0, stream.limits.errorCharacters);
      const how = thrown instanceof RunFailure ? thrown.how : {};
      finish({ error: { kind: ErrorKind.ERROR_KIND_AGENT, message, ...how } });
    } finally {
      clearTimeout(timeout);
      this.running.delete(key(claim));
      this.busySlots--;
      this.flushSoon();
    }
  }

  /** Step 5. */
  private abort(claim: pb.ClaimId, reason: string): void {
    const run = this.running.get(key(claim));
    this.running.delete(key(claim));
    run?.abort.abort(new Error(reason));
    this.flushSoon();
  }

  private abortAll(): void {
    for (const { claim } of this.running.values()) this.abort(claim, "the worker is stopping");
  }

  /** What finishes in one turn of the event loop shares a frame. */
  private flushSoon(): void {
    this.nextFlush ??= setImmediate(() => {
      this.nextFlush = undefined;
      if (this.stream && !this.stream.saidGoodbye) this.flush(this.stream);
    });
  }

  /** Steps 2, 3 and 7: results, credit for the free slots, and in the end Goodbye. */
  private flush(stream: Stream): void {
    let results: pb.RunResult[] = [];
    let bytes = 0;
    for (const result of this.unacknowledged.values()) {
      if (stream.sent.has(result)) continue;
      if (bytes > stream.limits.batchBytes) {
        this.send({ complete: { results } });
        [results, bytes] = [[], 0];
      }
      stream.sent.add(result);
      results.push(result);
      bytes += pb.RunResult.encode(result).finish().length;
    }
    const complete = results.length > 0 ? { results } : undefined;
    const claim = this.nextClaim(stream);
    if (complete || claim) this.send({ complete, claim });
    if (this.stopping && this.claims().length === 0) {
      this.send({ goodbye: {} });
      stream.saidGoodbye = true;
      stream.call.end();
      setTimeout(() => this.stopped.abort(), PATIENCE_MS).unref();
    }
  }

  private nextClaim(stream: Stream): Partial<pb.Claim> | undefined {
    if (this.stopping) {
      const withdraw = stream.credit > 0;
      stream.credit = 0;
      return withdraw ? { withdraw } : undefined;
    }
    const slots = Math.min(this.options.concurrency ?? 8, stream.limits.credit);
    // Results that pile up without an Ack take slots too, which bounds the memory.
    const backlog = Math.max(0, this.unacknowledged.size - slots);
    const credit = slots - this.busySlots - backlog - stream.credit;
    if (credit <= 0) return undefined;
    stream.credit += credit;
    return { credit };
  }

  private send(frame: pb.DeepPartial<pb.WorkerFrame>): void {
    if (this.stream?.saidGoodbye === false) this.stream.call.write(pb.WorkerFrame.create(frame));
  }

  private claims(): pb.ClaimId[] {
    return [...this.running.values(), ...this.unacknowledged.values()].map(({ claim }) => claim!);
  }
}

function key({ experimentId, run, attempt }: pb.ClaimId): string {
  return `${experimentId}/${run}/${attempt}`;
}

/** Plain text on loopback and TLS elsewhere, unless grpc:// or grpcs:// chooses. */
function connect(address: string): pb.LeaseServiceClient {
  const plain = /^(grpc:\/\/|localhost:|127(\.\d+){3}:|\[::1\]:)/.test(address);
  const authority = process.env.EVALPLANE_CA_FILE;
  const credentials = plain
    ? grpc.credentials.createInsecure()
    : grpc.credentials.createSsl(authority ? readFileSync(authority) : null);
  return new pb.LeaseServiceClient(address.replace(/^grpcs?:\/\//, ""), credentials, {
    "grpc.max_receive_message_length": 64 * 1024 * 1024,
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.enable_http_proxy": plain ? 0 : 1,
    // A shared pool would hand a new channel the backoff of an old one.
    "grpc.use_local_subchannel_pool": 1,
  });
}

function opened(assigned: pb.AssignedRun, versions: Stream["versions"], signal: AbortSignal): Run {
  const { inputJson, expectedJson } = assigned.item!;
  const pinned = assigned.pinnedVersionIds.map((id) => versions.get(id)!);
  return {
    claim: assigned.claim!,
    trial: assigned.trial,
    input: JSON.parse(inputJson),
    expected: expectedJson === undefined ? undefined : JSON.parse(expectedJson),
    version: JSON.parse(versions.get(assigned.versionId)!.contentJson),
    pins: Object.fromEntries(pinned.map((pin) => [pin.subject, JSON.parse(pin.contentJson)])),
    traceId: Buffer.from(assigned.traceId).toString("hex"),
    signal,
  };
}

/** Throws for a result that cannot be sent, so that it fails its run and not the stream. */
function encoded({ output, scores = {}, usage }: Result, limits: pb.Limits) {
  try {
    const parts = {
      outputJson: JSON.stringify(output) ?? "null",
      scores: Object.entries(scores).map(([name, value]) => ({
        name,
        value: value === null ? undefined : Number(value),
      })),
      usage,
    };
    const bytes = Buffer.byteLength(parts.outputJson);
    if (bytes > limits.outputBytes) {
      throw new Error(`the output has ${bytes} bytes; the limit is ${limits.outputBytes}`);
    }
    pb.RunResult.encode(pb.RunResult.create(parts)); // Refuses 1.5 tokens, say.
    return parts;
  } catch (error) {
    throw new RunFailure((error as Error).message, { final: true });
  }
}
