import { randomBytes } from "node:crypto";
import { z } from "zod";
import { findUser } from "../../../../config/lookup.js";
import type { Config } from "../../../../config/schema.js";
import { AgentboxError, hasCode } from "../../../../contract/errors.js";
import { SANDBOX } from "../../../../contract/internal/sandbox-paths.js";
import { isPathWithin } from "../../../../helper/repository/allowed-roots.js";
import { exposeRoots } from "../../../repositories/allowed-roots.js";
import type { Mount } from "../engine/engine.js";
import type { StepRunner } from "../helpers/step-runner.js";
import type { SandboxPlan } from "../specs/sandbox-spec.js";

const folderSchema = z.object({ path: z.string().startsWith("/"), real: z.string().startsWith("/") });
const foundSchema = z.object({ env: folderSchema, interpreter: folderSchema.optional() });

const OUR_FOLDERS = [SANDBOX.workspace, SANDBOX.home, "/.agentbox"];
/** For an environment whose own path the sandbox needs for something else. Its scripts' `#!` lines then fail. */
const ELSEWHERE = "/.agentbox/python-env";

const isFree = (path: string): boolean =>
  !OUR_FOLDERS.some((ours) => isPathWithin(ours, path) || isPathWithin(path, ours));

interface Placed {
  home: string;
  mounts: Mount[];
}

/** Each folder goes where it is on the host, under both its names, since scripts and links spell those paths out. */
function place({ env, interpreter }: z.output<typeof foundSchema>): Placed {
  const home = [env.path, env.real].find(isFree) ?? ELSEWHERE;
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

/** The prebuilt environments that callers name with `python_env`. */
export class PythonEnvs {
  readonly #config: Config;
  readonly #steps: StepRunner;

  constructor(config: Config, steps: StepRunner) {
    this.#config = config;
    this.#steps = steps;
  }

  async find(userName: string, path: string): Promise<Placed> {
    const user = findUser(this.#config, userName);
    const allowed = [...new Set([...this.#config.python_env_roots, ...user.roots])];
    const { roots, mounts } = await exposeRoots({ ...user, roots: allowed }, path).catch((cause: unknown) => {
      if (!hasCode(cause, "repository_refused")) throw cause;
      const sentence = `python_env is not in python_env_roots or repos_root (${allowed.join(", ")}); add its folder to the first.`;
      throw new AgentboxError("invalid_request", sentence, { cause });
    });
    const otherImages = [...Object.values(this.#config.images), ...Object.values(this.#config.agents)].some(
      (each) => "packages" in each || each.image,
    );
    const request = { roots, path, uid: user.uid, otherImages };
    const subject = randomBytes(6).toString("hex");
    return place(await this.#steps.run("python-env", { subject, as: user, mounts, request, result: foundSchema }));
  }

  /** Puts the environment first on a sandbox's PATH. It is checked anew, since a task may have queued for long. */
  async addTo(plan: SandboxPlan, request: { user: string; python_env?: string | undefined }): Promise<SandboxPlan> {
    if (request.python_env === undefined) return plan;
    const { home, mounts } = await this.find(request.user, request.python_env);
    const { spec } = plan;
    const env = { ...spec.env, VIRTUAL_ENV: home, PATH: `${home}/bin:${spec.env.PATH}` };
    return { ...plan, spec: { ...spec, env, mounts: [...spec.mounts, ...mounts] } };
  }
}
