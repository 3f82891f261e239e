import { commitFiles } from "./repos.js";

const testOf = (name, ...checks) =>
  `require("node:test")("${name}", () => { const calc = require("../calc.js"); const { equal } = require("node:assert"); ${checks.join("; ")} });\n`;

export const FIRST_FILES = {
  ".agentbox.yaml": "checks: node --test test/*.test.js\n",
  "calc.js": "exports.add = (a, b) => a - b;\n",
  "test/zero.test.js": testOf("adds zero", "equal(calc.add(1, 0), 1)"),
};

export const FIXED_ADD = "exports.add = (a, b) => a + b; // The sum, and no longer the difference.\n";
export const WITH_DOUBLE = `${FIXED_ADD}exports.double = (value) => exports.add(value, value);\n`;

/** Adds two commits that make tasks, `add` and `double`, to a repository of `FIRST_FILES`. Gives their ids. */
export function commitTwoTasks(repo, messages = ["Make add return the sum", "Add a function that doubles"]) {
  const add = commitFiles(
    repo,
    { "calc.js": FIXED_ADD, "test/add.test.js": testOf("adds two numbers", "equal(calc.add(2, 3), 5)") },
    messages[0],
  );
  const double = commitFiles(
    repo,
    { "calc.js": WITH_DOUBLE, "test/double é.test.js": testOf("doubles", "equal(calc.double(4), 8)") },
    messages[1],
  );
  return { add, double };
}

export { testOf };
