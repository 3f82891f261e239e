import { chmodSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { type StepFunction, WORKSPACE_FOLDER } from "./step-types.js";
import { removeRecursively, runProcess } from "./subprocess.js";

// These steps walk the files with find, chmod and chown, which cope with any depth and follow no link.

/** First removes what could run code or grant rights later: `.git` folders, special files and setuid bits. */
export const giveWorkspaceToUser: StepFunction<"hand-back"> = async ({ runDir, uid, gid }) => {
  const cwd = join(runDir, WORKSPACE_FOLDER);
  if (!lstatSync(cwd).isDirectory()) throw new Error("the workspace is not a folder");
  const unwanted = ["(", "-name", ".git", "-o", "-path", "*/.git/*", "-o", "!", "-type", "f,d,l", ")"];
  await runProcess(["find", ".", ...unwanted, "-delete"], { cwd });
  await runProcess(["chmod", "-R", "u+rwX,go-w,ug-s", "."], { cwd });
  await runProcess(["chown", "-R", "-P", "-h", `+${uid}:+${gid}`, "."], { cwd });
  chmodSync(cwd, 0o700);
  const others = readdirSync(runDir).filter((name) => name !== WORKSPACE_FOLDER);
  await removeRecursively(...others.map((name) => join(runDir, name)));
  return {};
};

/** Removes all that is in these folders, whoever owns it. */
export const removeFolderContents: StepFunction<"empty"> = async ({ dirs }) => {
  for (const cwd of dirs) await runProcess(["find", ".", "-mindepth", "1", "-delete"], { cwd });
  return {};
};
