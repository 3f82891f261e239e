import { z } from "zod";
import type { Config } from "../../../../config/schema.js";
import { findUser } from "../../../../config/user-and-model-lookup.js";
import { AgentboxError, hasCode } from "../../../../contract/errors.js";
import { SANDBOX_LAYOUT } from "../../../../contract/internal/sandbox-paths.js";
import { isPathWithin } from "../../../../helper/repository/allowed-roots.js";
import { rootMountsForPath } from "../../../repositories/allowed-roots.js";
import type { Mount } from "../../sandbox/container-spec.js";
import type { SandboxPlan } from "../../sandbox/sandbox-spec.js";
import type { HelperStepRunner } from "../helpers/step-runner.js";

const folderSchema = z.object({ path: z.string().startsWith("/"), real: z.string().startsWith("/") });
const foundSchema = z.object({ env: folderSchema, interpreter: folderSchema.optional() });

const OUR_FOLDERS = [SANDBOX_LAYOUT.workspace, SANDBOX_LAYOUT.home, "/.agentbox"];
/** For an environment whose own path the sandbox needs for something else. Its scripts' `#!` lines then fail. */
const FALLBACK_PATH = "/.agentbox/python-env";

const isFree = (path: string): boolean =>
  !OUR_FOLDERS.some((ours) => isPathWithin(ours, path) || isPathWithin(path, ours));

interface PythonEnvMounts {
  home: string;
  mounts: Mount[];
}

/** Each folder goes where it is on the host, under both its names, since scripts and links spell those paths out. */
function chooseMounts({ env, interpreter }: z.output<typeof foundSchema>): PythonEnvMounts {
  const home = [env.path, env.real].find(isFree) ?? FALLBACK_PATH;
  const sources = new Map([[home, env.real]]);
  for (const { path, real } of interpreter ? [env, interpreter] : [env]) {
    for (const target of [path, real].filter(isFree)) sources.set(target, real);
  }
  if (interpreter && !isFree(interpreter.path)) {
    const sentence = `python_env has its interpreter under one of ${OUR_FOLDERS.join(", ")}, which a sandbox needs itself; move it.`;
    throw new AgentboxError("invalid_request", sentence);
  }
  return { home, mounts: [...sources].map(([target, source]) => ({ source, target })) };
}

/** Checks the prebuilt environment that a task names with `python_env`, and says how to mount it. */
export async function findPythonEnv(
  config: Config,
  steps: HelperStepRunner,
  userName: string,
  path: string,
): Promise<PythonEnvMounts> {
  const user = findUser(config, userName);
  const allowed = [...new Set([...config.python_env_roots, ...user.roots])];
  const { roots, folders } = await rootMountsForPath({ ...user, roots: allowed }, path).catch((cause: unknown) => {
    if (!hasCode(cause, "repository_refused")) throw cause;
    const sentence = `python_env is not in python_env_roots or repos_root (${allowed.join(", ")}); add its folder to the first.`;
    throw new AgentboxError("invalid_request", sentence, { cause });
  });
  const otherImages = [...Object.values(config.images), ...Object.values(config.agents)].some(
    (each) => "packages" in each || each.image,
  );
  const request = { roots, path, uid: user.uid, otherImages };
  return chooseMounts(await steps.run("python-env", { as: user, folders, request, result: foundSchema }));
}

/** Puts the environment first on a sandbox's PATH. */
export function addPythonEnvToPlan(plan: SandboxPlan, { home, mounts }: PythonEnvMounts): SandboxPlan {
  const { spec } = plan;
  const env = { ...spec.env, VIRTUAL_ENV: home, PATH: `${home}/bin:${spec.env.PATH}` };
  return { ...plan, spec: { ...spec, env, mounts: [...spec.mounts, ...mounts] } };
}
