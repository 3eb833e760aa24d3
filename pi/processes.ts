// A child's command goes through Pi's own `bash`, so that the user's guards see it just as it was written. But its process
// must be Retinue's: confined, without provider keys, and ended with its task. Pi has no hook between its guards and its
// spawn, so the spawn itself is taken over, and only within that one call.
import { AsyncLocalStorage } from "node:async_hooks";
import { ChildProcess, spawn } from "node:child_process";
import type { Writable } from "node:stream";

export type Start = (argv: string[], env: Record<string, string>, signal: AbortSignal) => Promise<[output: string, status: number]>;
type SpawnOptions = { file: string; args: string[]; envPairs?: string[]; stdio?: unknown };
type Call = { command: string; start: Start; hasPassedGuards: boolean; isTaken: boolean };

// What Pi's tool gets in place of the shell: it prints the output, and ends with the status.
const RELAY = ["/bin/sh", "-c", 'cat <&3; read status <&4; exit "${status:-1}"'];
// Kept on the class, since /reload loads this module again.
const CALLS = Symbol.for("retinue.calls");
const calls: AsyncLocalStorage<Call> = ((ChildProcess as any)[CALLS] ??= intercept());

/** `execute` runs Pi's tool, and calls its argument once the tool itself has begun. */
export async function withOwnProcess<T>(command: string, start: Start, execute: (begun: () => void) => Promise<T>): Promise<T> {
  await (probed ??= probe());
  const call: Call = { command, start, hasPassedGuards: false, isTaken: false };
  try {
    return await calls.run(call, () => execute(() => void (call.hasPassedGuards = true)));
  } finally {
    call.isTaken = true; // timers that were set within the call outlive it
  }
}

let probed: Promise<void> | undefined;

function probe(): Promise<void> {
  const call: Call = { command: "exit 1", start: async () => ["", 0], hasPassedGuards: true, isTaken: false };
  return new Promise((resolve, reject) => {
    const child = calls.run(call, () => spawn("/bin/sh", ["-c", call.command], { stdio: ["ignore", "ignore", "ignore"] }));
    const refuse = () => reject(new Error("this runtime cannot hand a command to Retinue's confinement; use the isolated workspace"));
    child.on("error", refuse).on("exit", (status) => (status === 0 ? resolve() : refuse()));
  });
}

function intercept(): AsyncLocalStorage<Call> {
  const storage = new AsyncLocalStorage<Call>();
  const prototype = ChildProcess.prototype as any;
  const original = prototype.spawn;
  prototype.spawn = function (this: ChildProcess, options: SpawnOptions) {
    const call = storage.getStore();
    if (!call || !isTheCommand(call, options)) return original.call(this, options);
    call.isTaken = true;
    const streams = Array.isArray(options.stdio) ? options.stdio : Array(3).fill(options.stdio ?? "pipe");
    const result = original.call(this, { ...options, file: RELAY[0], args: RELAY, stdio: [...streams.slice(0, 3), "pipe", "pipe"] });
    relay(this, call, options);
    return result;
  };
  return storage;
}

/** A guard may start programs of its own, and may rewrite the command. */
function isTheCommand(call: Call, { args }: SpawnOptions): boolean {
  const isShell = /^-[a-z]*c$/.test(args.at(-2) ?? "");
  return !call.isTaken && isShell && (call.hasPassedGuards || args.at(-1)!.includes(call.command));
}

async function relay(child: ChildProcess, call: Call, { file, args, envPairs }: SpawnOptions): Promise<void> {
  const [outputPipe, statusPipe] = child.stdio.slice(3) as Writable[];
  const stopped = new AbortController();
  child.once("exit", () => stopped.abort());
  for (const pipe of [outputPipe, statusPipe]) pipe?.on("error", () => {});
  const env = Object.fromEntries((envPairs ?? []).map((pair) => [pair.split("=", 1)[0], pair.slice(pair.indexOf("=") + 1)]));
  const [output, status] = await call.start([file, ...args.slice(1)], env, stopped.signal).catch((error) => [error.message, 1]);
  outputPipe?.end(output);
  statusPipe?.end(`${status}\n`);
}
