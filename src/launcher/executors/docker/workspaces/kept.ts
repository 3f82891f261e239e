import { dirname } from "node:path";
import { z } from "zod";
import { WORKSPACE_FOLDER } from "../../../../helper/step-types.js";
import type { ConversationFolder } from "../../../repositories/object-store.js";
import { AS_ROOT_READER, type StepRunner } from "../helpers/step-runner.js";

const KEPT = "/.agentbox/kept";

/** Looks at a workspace that was handed to its user. The mount is its parent, which they cannot swap for a link. */
export async function inspectKept(
  steps: StepRunner,
  folder: ConversationFolder,
  { run, since }: { run: string; since: number },
): Promise<{ present: boolean; edited: boolean }> {
  const workspace = folder.keptWorkspace(run);
  if (!workspace) return { present: folder.preparedAt(run) !== undefined, edited: false };
  const { edited } = await steps.run("edited", {
    subject: run,
    as: AS_ROOT_READER,
    mounts: [{ source: dirname(workspace), target: KEPT }],
    request: { dir: `${KEPT}/${WORKSPACE_FOLDER}`, since },
    result: z.object({ edited: z.boolean() }),
  });
  return { present: true, edited };
}
