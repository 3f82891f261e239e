import { appendFileSync, statSync } from "node:fs";
import { PassThrough, Writable } from "node:stream";
import { z } from "zod";
import { STDOUT_LIMIT_MULTIPLIER } from "../../../agents/agent.js";
import { type DataDirLayout, MAX_SETUP_OUTPUT_BYTES } from "../../../config/data-dir-layout.js";
import type { Limits } from "../../../config/schema.js";
import { AgentboxError } from "../../../contract/errors.js";
import { FOLLOW_CHUNK_BYTES, type FollowOutputRequest } from "../../../helper/pod/follow-output.js";
import { VOLUME_PATHS } from "../../../helper/pod/pod-paths.js";
import type { StepRequest } from "../../../helper/step-types.js";
import { ensureDir } from "../../../util/files.js";
import { parseJson } from "../../../util/json.js";
import { MIB } from "../../../util/units.js";
import type { DiskUse } from "../../executor-interfaces.js";
import { serviceOutputDir } from "../sandbox/service-spec.js";
import { HELPER_PROGRAM } from "./manifests.js";
import { VOLUME_LAYOUT } from "./plan-run.js";
import type { PodCommands } from "./pod-commands.js";

export const OUTPUT_FILES = ["stdout", "stderr", "reports"] as const;
/** The server reads no more of a check's reports, and must be able to tell that there were more. */
const MAX_REPORTS_BYTES = 65 * MIB;
/** For the tail that init adds after a stream's limit. */
const TAIL_MARGIN_BYTES = MIB;

const eventSchema = z.union([
  z.object({ file: z.int(), data: z.string() }),
  z.object({ grown: z.number(), full: z.boolean().default(false) }),
  z.object({ statuses: z.array(z.string()), full: z.boolean().default(false) }),
]);

/** All of the volume counts, since a run can write its output files, its home folder and its session too. */
export const MEASURE_VOLUME_REQUEST: StepRequest<"measure"> = {
  runDir: VOLUME_PATHS.run,
  others: [VOLUME_PATHS.home, VOLUME_PATHS.session, VOLUME_PATHS.toolchains, VOLUME_LAYOUT.runsDir],
  since: VOLUME_PATHS.prepared,
};

/** A sandbox can write past init's limits, and `data_dir` is shared by all runs. */
function maxOutputBytes(limits: Limits): Record<(typeof OUTPUT_FILES)[number], number> {
  const stdout = Math.max(limits.event_stream * STDOUT_LIMIT_MULTIPLIER, MAX_SETUP_OUTPUT_BYTES, limits.stderr);
  return { stdout: stdout + TAIL_MARGIN_BYTES, stderr: limits.stderr + TAIL_MARGIN_BYTES, reports: MAX_REPORTS_BYTES };
}

function lineSink(onLine: (line: string) => void): Writable {
  let rest = "";
  return new Writable({
    write(chunk: Buffer, _encoding, done): void {
      const lines = (rest + chunk.toString("latin1")).split("\n");
      rest = lines.pop() ?? "";
      try {
        if (rest.length > 2 * FOLLOW_CHUNK_BYTES) throw new Error("A run's pod sent a line that is too long.");
        for (const line of lines) onLine(line);
        done();
      } catch (error) {
        done(error as Error);
      }
    },
  });
}

export interface FollowOutputOptions {
  run: string;
  services: string[];
  /** Once it fires, the rest of the output is copied and the call ends. */
  finish: AbortSignal;
  onGrowth?(use: DiskUse): void;
}

/** What the volume said once the sandbox had ended. */
export interface FinalVolumeState {
  /** The text of the sandbox's status file, and then of each service's. */
  statuses: string[];
  full: boolean;
}

/**
 * Appends the sandbox's output to the run's files in `data_dir`, from where they end.
 * Only one call for a run may be under way.
 */
export async function followOutput(
  commands: PodCommands,
  { layout, limits }: { layout: DataDirLayout; limits: Limits },
  { run, services, finish, onGrowth }: FollowOutputOptions,
): Promise<FinalVolumeState> {
  ensureDir(layout.runDir(run), 0o700);
  const runDir = VOLUME_LAYOUT.runDir(run);
  const files = OUTPUT_FILES.map((name) => {
    appendFileSync(layout.runFile(run, name), "", { mode: 0o600 });
    const { size } = statSync(layout.runFile(run, name));
    return { path: VOLUME_LAYOUT.runFile(run, name), offset: size, maxBytes: maxOutputBytes(limits)[name] };
  });
  const statusFiles = [runDir, ...services.map((name) => serviceOutputDir(runDir, name))].map((dir) => `${dir}/status`);
  const request: FollowOutputRequest = { files, statusFiles, measure: MEASURE_VOLUME_REQUEST };
  const argv = [...HELPER_PROGRAM, "follow", JSON.stringify(request)];

  let final: FinalVolumeState | undefined;
  const stdout = lineSink((line) => {
    const event = eventSchema.parse(parseJson(line));
    if ("statuses" in event) final = event;
    else if ("grown" in event) onGrowth?.({ bytes: event.grown, volume_full: event.full });
    else {
      const [name, file, data] = [OUTPUT_FILES[event.file], files[event.file], Buffer.from(event.data, "base64")];
      if (!name || !file || file.offset + data.length > file.maxBytes)
        throw new Error("A run's pod sent too much output.");
      appendFileSync(layout.runFile(run, name), data);
      file.offset += data.length;
    }
  });
  const stdin = new PassThrough();
  const endInput = (): void => void stdin.end();
  if (finish.aborted) endInput();
  finish.addEventListener("abort", endInput);
  await commands
    .run("follow", argv, { stdin, stdout }, finish.aborted ? undefined : 0)
    .finally(() => finish.removeEventListener("abort", endInput));
  if (final && finish.aborted) return final;
  throw new AgentboxError("engine_unavailable", "The connection to the run's pod was cut; try again.");
}
