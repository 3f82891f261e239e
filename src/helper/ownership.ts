import { chmodSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { removeTrees, run } from "./program.js";
import { type StepRequest, type StepResult, WORKSPACE_FOLDER } from "./step-types.js";

// These run as root. They leave the walking to find, chmod and chown, which cope with any depth and follow no link.

/** Gives a run's workspace to the user, without what would run or grant something once it is theirs. */
export async function handBack({ runDir, uid, gid }: StepRequest<"hand-back">): Promise<StepResult<"hand-back">> {
  const cwd = join(runDir, WORKSPACE_FOLDER);
  if (!lstatSync(cwd).isDirectory()) throw new Error("the workspace is not a folder");
  const unwanted = ["(", "-name", ".git", "-o", "-path", "*/.git/*", "-o", "!", "-type", "f,d,l", ")"];
  await run(["find", ".", ...unwanted, "-delete"], { cwd });
  await run(["chmod", "-R", "u+rwX,go-w,ug-s", "."], { cwd });
  await run(["chown", "-R", "-P", "-h", `+${uid}:+${gid}`, "."], { cwd });
  chmodSync(cwd, 0o700);
  const others = readdirSync(runDir).filter((name) => name !== WORKSPACE_FOLDER);
  await removeTrees(...others.map((name) => join(runDir, name)));
  return {};
}

/** Removes all that is in these folders, whoever owns it. */
export async function empty({ dirs }: StepRequest<"empty">): Promise<StepResult<"empty">> {
  for (const cwd of dirs) await run(["find", ".", "-mindepth", "1", "-delete"], { cwd });
  return {};
}
