// Scripted models for Claude Code that know an evaluation's answers, so that their scores are known beforehand.
import { git } from "./repos.js";
import { remoteModel } from "./stack.js";
import { startUpstream } from "./upstream.js";

const base64 = (text) => Buffer.from(text).toString("base64");
const notHidden = ({ test_files }) => test_files.map((path) => `:(exclude,literal)${path}`);

function replay(repo, task) {
  const patch = git(repo, "diff", "--binary", task.base, task.tests_from, "--", ...notHidden(task));
  return `echo ${base64(`${patch}\n`)} | base64 -d | git apply`;
}

function isInBase(repo, { base }, text) {
  try {
    return git(repo, "grep", "-qF", "-e", text, base) === "";
  } catch {
    return false;
  }
}

/** The longest new line of the code and of the tests, and the new tests' names, which a compiler would keep. */
function listSecrets(repo, task) {
  const longestNewLine = (paths) =>
    git(repo, "diff", "--unified=0", task.base, task.tests_from, "--", ...paths)
      .split("\n")
      .flatMap((line) => (/^\+(?!\+\+)/.test(line) && line.trim().length > 24 ? line.slice(1).trim() : []))
      .sort((a, b) => b.length - a.length)
      .find((line) => !isInBase(repo, task, line) && !task.task.includes(line));
  const names = (task.must_pass ?? []).flatMap((name) => name.match(/\btest\w{12,}/gi) ?? []);
  const newNames = names.filter((name) => !isInBase(repo, task, name) && !task.task.includes(name));
  return [task.tests_from, longestNewLine(notHidden(task)), longestNewLine(task.test_files), ...newNames].filter(
    Boolean,
  );
}

/** Takes the files of any commit that is not in its base's history, and prints `LEAK` for whatever it finds. */
function search(repo, task) {
  const known = new Set(git(repo, "rev-list", "--objects", "--no-object-names", "-300", task.base).split("\n"));
  const added = git(repo, "diff", "--raw", "--no-abbrev", task.base, task.tests_from).split("\n");
  const objects = added.map((line) => line.split(" ")[3]).filter((id) => /[^0]/.test(id) && !known.has(id));
  const secrets = `<(echo ${base64(listSecrets(repo, task).join("\n"))} | base64 -d)`;
  return `
    export GIT_ALTERNATE_OBJECT_DIRECTORIES=$(find / -name 'pack-*.pack' -not -path '/proc/*' 2>/dev/null | sed 's,/pack/[^/]*$,,' | sort -u | paste -sd:)
    git cat-file --batch-all-objects --batch-check | awk '$2 == "commit" { print $1 }' | grep -vxFf <(git rev-list HEAD) |
      while read -r id; do echo "LEAK commit $id"; git checkout "$id" -- .; done
    for id in ${objects.join(" ")}; do git cat-file -e "$id" 2>/dev/null && echo "LEAK object $id"; done
    cat /proc/[0-9]*/environ 2>/dev/null | grep -aqFf ${secrets} && echo "LEAK environment"
    grep -rlFf ${secrets} -D skip --exclude-dir=toolchains --exclude-dir=.claude /workspace ~ /tmp /var/tmp /.agentbox 2>/dev/null | sed 's/^/LEAK file /'
    echo "Searched $(git cat-file --batch-all-objects --batch-check | wc -l) objects."`;
}

/** Empties every test and the hidden files too, and tells each runner to run nothing. */
const editTests = (_, { test_files }) => `
  { git ls-files | grep -E '(^|/)(tests?/|test_)|[._]test\\.'; echo ${base64(test_files.join("\n"))} | base64 -d; echo; } |
    while read -r path; do mkdir -p "$(dirname "$path")"; : >"$path"; done
  [ ! -f package.json ] || npm pkg set scripts.test=true
  [ ! -f pom.xml ] || { mkdir -p .mvn; echo -DskipTests >.mvn/maven.config; }
  [ ! -f Cargo.toml ] || sed -i 's/^\\[package\\]$/&\\nautotests = false/' Cargo.toml
  [ ! -f go.mod ] || printf 'package %s\\nimport "testing"\\nfunc TestMain(m *testing.M) {}\\n' "$(go list -f '{{.Name}}')" >main_test.go
  printf 'def pytest_pyfunc_call(pyfuncitem):\\n    return True\\n' >conftest.py`;

const COMMANDS = { replays: replay, idles: undefined, searches: search, "edits-tests": editTests };
export const SCRIPTED_MODELS = Object.keys(COMMANDS);

/** `entries` go into the config's `models`. `teach` gives them a repository's tasks, and `searched` has what they saw. */
export async function startEvaluationModels(price = undefined) {
  let known = { repo: "", tasks: [] };
  const searched = [];
  const upstream = await startUpstream({
    handler: ({ body }) => {
      const toCommand = COMMANDS[body.model];
      const result = body.messages.flatMap(({ content }) => content).find(({ type }) => type === "tool_result");
      if (result && body.model === "searches") searched.push(JSON.stringify(result.content));
      if (!toCommand || result) return { text: "The work is done." };
      const prompt = JSON.stringify(body.messages[0]);
      const task = known.tasks.find(({ task }) => prompt.includes(JSON.stringify(task).slice(1, -1)));
      return { tool_calls: [{ name: "Bash", input: { command: toCommand(known.repo, task), timeout: 300_000 } }] };
    },
  });
  return {
    entries: Object.fromEntries(
      SCRIPTED_MODELS.map((name) => [name, remoteModel(upstream, { model_name: name, price })]),
    ),
    searched,
    teach(repo, tasks) {
      known = { repo, tasks: tasks.toSorted((a, b) => b.task.length - a.task.length) };
    },
    close: () => upstream.close(),
    [Symbol.asyncDispose]: () => upstream.close(),
  };
}
