import { FOLDER_OPTION_PATTERN, operands, type ProgramCall } from "../../../shell/parse-program-call.js";
import { objectOrEmpty, parseObject, stringOrEmpty } from "../../../util/json.js";
import type { BytePath } from "../../fs-and-paths.js";
import { joinPath, type TreeReader } from "./tree-reader.js";

const PACKAGE_MANAGER = /^(npm|pnpm|yarn|bun|turbo|lerna|npm-run-all|run-[sp])$/;
const ALL_PACKAGES = /^(-r|-ws?|-F|--(recursive|workspaces?|filter)(=.*)?|workspaces?|turbo|lerna)$/;

interface PackageScript {
  /** The package.json. */
  path: BytePath;
  name: string;
  /** Empty for a `pre` or `post` script that would run if it were added. */
  code: string;
}

/** The scripts that a package manager would run for this call, made in one of `folders`. */
export async function findPackageScripts(
  base: TreeReader,
  { program, args }: ProgramCall,
  folders: BytePath[],
): Promise<PackageScript[]> {
  if (!PACKAGE_MANAGER.test(program) && !(program === "node" && args[0] === "--run")) return [];
  const own = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  const asked = operands(own, FOLDER_OPTION_PATTERN).map((name) => (/^(t|tst)$/.test(name) ? "test" : name));
  const isAsked = (name: string): boolean =>
    asked.some((each) => each === name || (each.endsWith("*") && name.startsWith(each.replace(/\*+$/, ""))));
  const manifests = [program, ...own].some((word) => ALL_PACKAGES.test(word))
    ? base.paths(/^(?!.*node_modules\/)(.*\/)?package\.json$/)
    : folders.map((folder) => joinPath(folder, "package.json"));
  const found: PackageScript[] = [];
  for (const path of manifests) {
    const scripts = objectOrEmpty(parseObject(await base.text(path))?.scripts);
    const names = Object.keys(scripts)
      .filter(isAsked)
      .flatMap((name) => [`pre${name}`, name, `post${name}`]);
    for (const name of names) found.push({ path, name, code: stringOrEmpty(scripts[name]) });
  }
  return found;
}
