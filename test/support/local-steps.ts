import { rmSync } from "node:fs";
import { fromErrorBody } from "../../dist/contract/errors.js";
import { runStep } from "../../dist/helper/run-step.js";
import { answerWithTargetPaths, requestWithSourcePaths } from "../../dist/launcher/repositories/rewrite-step-paths.js";

const throughJson = (value) => JSON.parse(JSON.stringify(value));

/** The launcher's `GitStepRunner` without containers: a step runs in this process, on the sources of its mounts. */
export const localSteps = {
  async run(step, { folders, request, result }) {
    const answer = await runStep(step, throughJson(requestWithSourcePaths(request, folders)));
    if ("error" in answer) throw Object.assign(fromErrorBody(answer), { cause: answer.detail });
    return result.parse(answerWithTargetPaths(throughJson(answer), folders).result);
  },

  async removeFolders(_subject, dirs) {
    for (const dir of dirs) rmSync(dir, { recursive: true, force: true });
  },
};
