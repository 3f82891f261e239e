import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { type Command, Option } from "commander";
import { createClient } from "../../client/client.js";
import { AgentboxError, EXIT_CODES } from "../../contract/errors.js";
import type {
  EvaluationReport,
  MineCommitsRequest,
  RunEvaluationRequest,
} from "../../contract/public/evaluation-api.js";
import { errorMessage } from "../../util/errors.js";
import { writeFileDurably } from "../../util/files.js";
import { resolvePath } from "../../util/resolve-path.js";
import { showBatchProgress } from "../batch-progress.js";
import { type CommandDefinition, printResult, readGlobalFlags } from "../command-helpers.js";
import { formatEvaluationFile, readEvaluationFile } from "../evaluation-file.js";
import { flagsToRequest } from "../operations/flags-to-request.js";
import { addRequestFlags, listRequestFields } from "../operations/request-flags.js";
import { createProgressPrinter, printLine } from "../output.js";
import {
  formatEvaluationCsv,
  renderEvaluation,
  renderEvaluationList,
  renderMinedEvaluationTasks,
} from "../render/evaluation.js";
import { runInterruptibly } from "../signals.js";

const REPORT_EXIT_CODES = {
  completed: EXIT_CODES.ok,
  running: EXIT_CODES.unavailable,
  failed: EXIT_CODES.failed,
  cancelled: EXIT_CODES.failed,
};

function clientOf(command: Command): ReturnType<typeof createClient> {
  const { config, upload } = readGlobalFlags(command);
  return createClient({ config, upload });
}

/** Mining takes long, so this is asked before it too. */
function assertWritable(path: string, force: boolean | undefined): void {
  if (statSync(path, { throwIfNoEntry: false })?.isFile() === false)
    throw new AgentboxError("invalid_request", `--out must name a file, and ${path} is something else.`);
  if (!force && existsSync(path))
    throw new AgentboxError("invalid_request", `${path} exists; give another --out, or --force to replace it.`);
  try {
    accessSync(dirname(path), constants.W_OK);
  } catch (cause) {
    throw new AgentboxError("invalid_request", `Cannot write ${path}: ${errorMessage(cause)}.`, { cause });
  }
}

const defineMine: CommandDefinition = (command) => {
  const fields = listRequestFields("mine_evaluation");
  const flags = addRequestFlags(command, fields);
  command.option("--out <file>", "Where to write the tasks", "eval.yaml").option("--force", "Replace that file");
  command.action(async ({ out, force }: { out: string; force?: boolean }) => {
    const path = resolvePath(out);
    assertWritable(path, force);
    const request = (await flagsToRequest(fields, flags(), {})) as MineCommitsRequest;
    const sentence = "Mining was interrupted. Its checks are kept, so the same command goes on from here.";
    await runInterruptibly(command, sentence, async (signal) => {
      const result = await clientOf(command).mineEvaluation(request, { signal, onProgress: createProgressPrinter() });
      const written = result.tasks.length > 0 ? path : undefined;
      if (written) {
        assertWritable(written, force);
        writeFileDurably(written, formatEvaluationFile(result.tasks, request.env), 0o644);
      }
      printResult(command, { ...result, written }, renderMinedEvaluationTasks(result, out));
      process.exitCode = written ? EXIT_CODES.ok : EXIT_CODES.checksFailed;
    });
  });
};

function addCsvFlag(command: Command): void {
  command.addOption(new Option("--csv", "Print a row of CSV for each pair").conflicts(["json", "outcomes"]));
}

function printReport(command: Command, report: EvaluationReport): void {
  if (command.opts().csv) printLine(formatEvaluationCsv(report));
  else printResult(command, report, renderEvaluation(report));
  process.exitCode = REPORT_EXIT_CODES[report.state];
}

const defineRun: CommandDefinition = (command) => {
  const fields = listRequestFields("run_evaluation").filter(({ name }) => !["tasks", "agent", "model"].includes(name));
  const addNames = (text: string, earlier: string[] = []): string[] => [...earlier, ...text.split(",").filter(Boolean)];
  command.argument("[file]", "The tasks, as `agentbox eval mine` writes them, or - for stdin");
  command.option("--agent <name...>", "The agents to try (default: claude)", addNames);
  command.option("--model <name...>", "The models to try with each agent (default: your default model)", addNames);
  const flags = addRequestFlags(command, fields);
  addCsvFlag(command);
  command.action(async (path: string | undefined, { agent, model }: Pick<RunEvaluationRequest, "agent" | "model">) => {
    if (path === undefined)
      throw new AgentboxError(
        "invalid_request",
        "The file is missing; name it before --agent and --model, which take several names.",
      );
    const { options, locate } = await readEvaluationFile(path);
    const given = (await flagsToRequest(fields, flags(), {})) as Partial<RunEvaluationRequest>;
    const env = options.env || given.env ? { ...options.env, ...given.env } : undefined;
    const { wait, outcomes, ...request } = { ...options, ...given, env, agent, model };
    const client = clientOf(command);
    let id: string | undefined;
    const sentence = (): string =>
      `The wait was interrupted, but the evaluation goes on; repeat the command to pick it up${id ? `, or stop it with \`agentbox dispatch cancel ${id}\`` : ""}.`;
    await runInterruptibly(command, sentence, async (signal) => {
      const started = await client.runEvaluation({ ...request, wait: "0" }, { signal }).catch((thrown) => {
        throw thrown instanceof AgentboxError ? locate(thrown) : thrown;
      });
      id = started.evaluation_id;
      if (started.state === "running") {
        // Unlike a repeat of the first call, this wait starts nothing, so it may go on through a restart or a cancel.
        const { onProgress, stop } = await showBatchProgress();
        await client.dispatchWait({ batch_id: id, wait }, { signal, onProgress }).finally(stop);
      }
      printReport(command, await client.readEvaluation({ evaluation_id: id, outcomes }, { signal }));
    });
  });
};

const defineReport: CommandDefinition = (command) => {
  command.argument("[id]", "An id from `agentbox eval list` (default: your latest)");
  command.option("--outcomes", "Also list every try");
  addCsvFlag(command);
  command.action(async (evaluation_id: string | undefined, { outcomes }: { outcomes?: boolean }) => {
    printReport(command, await clientOf(command).readEvaluation({ evaluation_id, outcomes }));
  });
};

const defineList: CommandDefinition = (command) => {
  command.action(async () => {
    const list = await clientOf(command).listEvaluations();
    printResult(command, list, renderEvaluationList(list));
  });
};

const SUBCOMMANDS = { mine: defineMine, run: defineRun, report: defineReport, list: defineList };

export default function defineEvalCommand(command: Command, argv: string[]): void {
  SUBCOMMANDS[command.name() as keyof typeof SUBCOMMANDS](command, argv);
}
