import { readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { hasErrnoCode } from "../util/errors.js";
import { lstatIfPresent, readdirIfPresent } from "./fs-and-paths.js";
import { isInAllowedRoots, isPathWithin, resolveSymlinks } from "./repository/allowed-roots.js";
import { StepError } from "./step-error.js";
import type { AllowedFolder, StepFunction, StepRequest, StepResult } from "./step-types.js";

type Request = StepRequest<"python-env">;
type Folder = StepResult<"python-env">["env"];

const MAX_LINKS = 40;
const SYSTEM_PYTHON = /^(\/usr(\/local)?)?\/bin\/python[\d.]*$/;
const RECREATE_ADVICE = "make it with a Python that is in an allowed folder, or with the system's";

function refuse(problem: string): never {
  throw new StepError("invalid_request", `python_env ${problem}.`);
}

/** Such as `python3.13`. */
function listPythonVersions(prefix: string): string[] {
  return readdirIfPresent(join(prefix, "lib")).filter((name) => /^python3\.\d+t?$/.test(name));
}

/** The whole folder is shown to an agent, so it must belong to the user and be readable by the sandbox. */
function checkOwnerAndMode(real: string, subject: string, { uid }: Request): void {
  const stats = lstatIfPresent(real);
  if (!stats?.isDirectory()) refuse(`${subject}is not a folder; check the path`);
  if (stats.uid !== uid) refuse(`${subject}belongs to another user; use one of your own`);
  if ((stats.mode & 0o005) !== 0o005)
    refuse(`${subject}cannot be read by the sandbox's user; open it with chmod -R o+rX`);
}

/** The first place outside the environment that `bin/python` leads to, as the link spells it. */
function findLinkOutsideEnv(roots: AllowedFolder[], env: string): string | undefined {
  let path = join(env, "bin/python");
  for (let links = 0; links < MAX_LINKS; links++) {
    const here = join(resolveSymlinks(roots, dirname(path)), basename(path));
    if (!isPathWithin(env, here)) return path;
    const stats = lstatIfPresent(here);
    if (stats?.isFile()) return undefined;
    if (!stats?.isSymbolicLink()) break;
    path = resolve(dirname(here), readlinkSync(here));
  }
  return refuse("has no bin/python; name the top folder of a virtual environment");
}

/** The installation that the environment borrows its interpreter from, unless that is the image's. */
function findBaseInterpreter(env: string, request: Request): Folder | undefined {
  const { roots, otherImages } = request;
  const link = findLinkOutsideEnv(roots, env);
  if (!link) return undefined;
  if (SYSTEM_PYTHON.test(link)) {
    // This container has the default image's Python.
    const [made] = listPythonVersions(env);
    const has = basename(resolveSymlinks([], link));
    if (otherImages || (lstatIfPresent(link) && (!made || made === has))) return undefined;
    const ours = basename(resolveSymlinks([], "/usr/bin/python3"));
    refuse(
      `needs ${made ?? "a Python"} at ${link}, and the sandbox has /usr/bin/${ours}; make it with a Python that is in an allowed folder`,
    );
  }
  const path = dirname(dirname(link));
  const [real, program] = [resolveSymlinks(roots, path), resolveSymlinks(roots, link)];
  if (!isInAllowedRoots(roots, real) || !isPathWithin(real, program)) {
    refuse(
      `has a bin/python that leads outside python_env_roots; add its interpreter's folder there, or ${RECREATE_ADVICE}`,
    );
  }
  // Otherwise any folder with a bin/python, such as a home folder, would be shown to the agent.
  const isPython = listPythonVersions(real).some((version) => lstatIfPresent(join(real, "lib", version, "os.py")));
  if (!isPython || !lstatIfPresent(program)?.isFile())
    refuse(`has a bin/python that leads to no Python; ${RECREATE_ADVICE}`);
  checkOwnerAndMode(real, "has an interpreter whose folder ", request);
  return { path, real };
}

function findPythonFolders(request: Request): StepResult<"python-env"> {
  const path = resolve(request.path);
  const real = resolveSymlinks(request.roots, path);
  if (!isInAllowedRoots(request.roots, real)) refuse("is a link that leads outside python_env_roots and repos_root");
  checkOwnerAndMode(real, "", request);
  const interpreter = findBaseInterpreter(real, request);
  if (listPythonVersions(real).length === 0 && !lstatIfPresent(join(real, "pyvenv.cfg"))) {
    refuse("has neither pyvenv.cfg nor lib/python3.*; name the top folder of a virtual environment");
  }
  return { env: { path, real }, interpreter };
}

/** Checks a prebuilt environment as its user, without running it, and returns the folders that a sandbox needs. */
export const checkPythonEnv: StepFunction<"python-env"> = async (request) => {
  try {
    return findPythonFolders(request);
  } catch (error) {
    if (hasErrnoCode(error, "EACCES")) refuse("cannot be read by you; use one of your own");
    throw error;
  }
};
