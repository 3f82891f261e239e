import { baseName } from "../../../shell/parse-program-call.js";
import { objectsInArray, stringOrEmpty } from "../../../util/json.js";
import { type BytePath, parentFolders } from "../../fs-and-paths.js";
import type { Git } from "../../git/git-runner.js";
import { ABSENT_FILE_MODE, type FileChange, listTreeChanges, SYMLINK_MODE } from "../../git/tree-changes.js";
import { classifyAddedPythonModule } from "./python-shadowing.js";
import type { RestoreOrFlag } from "./script-roles.js";
import {
  findCheckSettingsSplitter,
  readToml,
  SPLITTABLE_CONFIG_PATTERN,
  undoCheckSettingsChange,
} from "./split-check-settings.js";
import { forcesGoTestsToPass } from "./test-runner-hooks.js";
import {
  classifyToolConfigChange,
  isKnownTool,
  JS_TEST_CONFIG_PATTERN,
  MAVEN_COMMANDS,
  PYTEST_COMMANDS,
  usesAnyTool,
} from "./tool-config-files.js";
import { type CheckTrace, traceCheckCommand } from "./trace-check-command.js";
import { folderOf, joinPath, TreeReader } from "./tree-reader.js";

const JAVA_TEST_LIBRARY = /(^|\/)org\/(junit|testng|opentest4j|hamcrest|assertj)\//;

/** How to undo a change: put the old file back, or give it this text. With "flag" there is no sound way. */
type Undo = RestoreOrFlag | { text: string };

/** A change to something that decides what the check runs. */
export interface CheckConfigChange extends FileChange {
  undo: Undo;
}

interface Surroundings {
  base: TreeReader;
  trace: CheckTrace;
  /** The folders that had Go tests, at any depth. */
  goTestFolders: Set<BytePath>;
  /** Whether the repository is itself one of Java's test libraries. */
  hasJavaTestLibrary: boolean;
}

/** Files that do harm only by being new: each takes the place of something, or makes a tool look elsewhere. */
async function treatAddedFile({ after }: FileChange, around: Surroundings): Promise<RestoreOrFlag | undefined> {
  const { base, trace } = around;
  const [{ path }, { tools }] = [after, trace];
  const [name, folder] = [baseName(path), folderOf(path)];
  const hasSibling = (file: string): boolean => base.files.has(joinPath(folder, file));
  const program = name.replace(/^(python)[\d.]+$/, "$1");
  const isOnPath = trace.pathFolders.has(folder);
  if (isOnPath && tools.has(program) && isKnownTool(program)) return "restore";
  if (tools.has("go") && /^go\.(mod|work)$/.test(name) && around.goTestFolders.has(folder))
    return hasSibling("go.mod") || parentFolders(path).some((up) => base.files.has(joinPath(folderOf(up), "go.mod")))
      ? "restore"
      : "flag";
  if (tools.has("cargo") && name === "build.rs" && hasSibling("Cargo.toml")) return "restore";
  if (
    usesAnyTool(tools, [...MAVEN_COMMANDS, "gradle", "gradlew"]) &&
    JAVA_TEST_LIBRARY.test(path) &&
    !around.hasJavaTestLibrary
  )
    return "restore";
  if (usesAnyTool(tools, PYTEST_COMMANDS) && /\.(dist|egg)-info\/entry_points\.txt$/.test(path))
    return (await base.read(after))?.includes("pytest11") === false ? undefined : "restore";
  // PyTorch's weights have the same ending.
  if (name.endsWith(".pth") && /^import[ \t]/m.test((await base.read(after)) ?? ""))
    return tools.has("python") || usesAnyTool(tools, PYTEST_COMMANDS) ? "restore" : "flag";
  // Another program that the check calls may be the one that the task is to write.
  const mayHideTool = isOnPath && (tools.has(program) || isKnownTool(program));
  return (
    classifyAddedPythonModule(path, after.mode === SYMLINK_MODE, base, trace) ?? (mayHideTool ? "flag" : undefined)
  );
}

/** Whether Cargo.toml gained a `[[test]]` for a test that did not exist, which is how some new tests are added. */
function declaresNewCargoTest(path: BytePath, was: string, is: string, base: TreeReader): boolean {
  const known = new Set(objectsInArray(readToml(was)?.test).map(({ name }) => name));
  return objectsInArray(readToml(is)?.test).some(({ name, path: file }) => {
    const files = [`tests/${stringOrEmpty(name)}.rs`, `tests/${stringOrEmpty(name)}/main.rs`, stringOrEmpty(file)];
    return !known.has(name) && !files.some((each) => base.files.has(joinPath(folderOf(path), each)));
  });
}

async function undoInMixedFile(
  { before, after }: FileChange,
  { base, trace }: Surroundings,
): Promise<Undo | undefined> {
  const { path } = after;
  const [was, is] = [await base.read(before), await base.read(after)];
  const format = findCheckSettingsSplitter(path, trace, [was ?? "", is ?? ""]);
  if (!format) return undefined;
  if (after.mode === SYMLINK_MODE) return "restore";
  if (was === undefined || is === undefined) return "flag";
  // A new project inside the repository brings its own settings.
  const isNewProject = before.mode === ABSENT_FILE_MODE && /\/(package\.json|Cargo\.toml|pom\.xml)$/.test(path);
  const undo = undoCheckSettingsChange(format, was, is);
  if (undo === undefined || undo === "flag") return undo;
  if (isNewProject || (baseName(path) === "Cargo.toml" && declaresNewCargoTest(path, was, is, base))) return "flag";
  return undo.text === was || after.mode === ABSENT_FILE_MODE ? "restore" : undo;
}

async function findUndo(change: FileChange, around: Surroundings): Promise<Undo | undefined> {
  const { before, after } = change;
  const { base, trace } = around;
  const { path } = after;
  const isAdded = before.mode === ABSENT_FILE_MODE;
  const treatments = [
    trace.files.get(path),
    classifyToolConfigChange(path, trace.tools),
    isAdded && (await treatAddedFile(change, around)),
  ];
  if (treatments.includes("restore")) return "restore";
  if (path.endsWith("_test.go") && trace.tools.has("go")) {
    const overrides = async (entry: typeof after): Promise<boolean> =>
      forcesGoTestsToPass((await base.read(entry)) ?? "");
    if ((await overrides(after)) && !(await overrides(before))) return "restore";
  }
  const undo =
    SPLITTABLE_CONFIG_PATTERN.test(path) || trace.entryPoints.has(path)
      ? await undoInMixedFile(change, around)
      : undefined;
  return undo ?? (treatments.includes("flag") ? "flag" : undefined);
}

/** The changes between two trees that decide which program the check command runs, or which tests that runs. */
export async function findCheckConfigChanges(
  git: Git,
  since: string,
  tree: string,
  command = "",
): Promise<CheckConfigChange[]> {
  if (since === tree) return [];
  const [base, changes] = await Promise.all([TreeReader.open(git, since), listTreeChanges(git, since, tree)]);
  const trace = await traceCheckCommand(base, command, (tools) =>
    base.paths(JS_TEST_CONFIG_PATTERN).filter((path) => classifyToolConfigChange(path, tools) === "restore"),
  );
  const around = {
    base,
    trace,
    goTestFolders: new Set(base.paths(/_test\.go$/).flatMap((path) => ["", ...parentFolders(path)])),
    hasJavaTestLibrary: base.paths(JAVA_TEST_LIBRARY).length > 0,
  };
  const found: CheckConfigChange[] = [];
  for (const change of changes) {
    const undo = await findUndo(change, around);
    if (undo) found.push({ ...change, undo });
  }
  return found;
}
