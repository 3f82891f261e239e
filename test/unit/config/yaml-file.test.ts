// Text in a YAML file arrives whole, or is refused with its line.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { z } from "zod";
import { readBatchFile } from "../../../src/cli/batch-file.js";
import { loadConfig, parseConfig } from "../../../src/config/load.js";
import { parseProjectFile } from "../../../src/config/project-file.js";
import { withTextKind } from "../../../src/config/yaml/expected-value.js";
import { parseYamlWithSchema } from "../../../src/config/yaml-file.js";
import { checkCommandSchema } from "../../../src/contract/public/requests.js";
import { readScriptTurns } from "../../../src/gateway/upstreams/scripted-model.js";
import { testFolder } from "../../support/api-double.js";

function saved(text) {
  const path = join(testFolder(), "f.yaml");
  writeFileSync(path, text);
  return path;
}

const batch = async (text) => (await readBatchFile(saved(text), {})).request;
const project = (text) => parseProjectFile({ name: "f.yaml", text }).value;
const config = (text) =>
  parseConfig(`repos_root: /r\nmodels:\n  m:\n    backend: vllm\n    image: i\n${text}`, "f.yaml", {});
const refusal = (line) => new RegExp(`f\\.yaml:${line}: .*(quotes|"\\|")`);

describe("text that YAML would cut or change is refused with its line and how to quote it", () => {
  const SPOILT = [
    ...["! grep -rq TODO src", "!important fix", "!!str is dropped", '! "grep" x', "&foo bar", "&& make", "*.test.js"],
    ...["*bold* text", "Fix issue #12", "Add a ## Usage section", "#12 is broken", 'grep -q "a # b" f', "Note: a b"],
    ...["[ -f x ] && y", "[ -f x ]", "[WIP fix", "{a,b}/**", "{a,b}", "- one", "? what", "| tail", "> out", "%d left"],
    ...["@team look", "`make` fails", '"Save" is broken', "'tis broken", '"unclosed', "null", "~"],
    ...['"grep \\bword"', '"match \\d+"', '"open C:\\new"', '"cat a\\ b"', '"s/a\\/b/"'],
  ];
  test.each(SPOILT)("%s", async (text) => {
    await expect(batch(`tasks:\n  - a\n  - ${text}\n  - b\n`)).rejects.toThrow(refusal(3));
    await expect(batch(`tasks:\n  - task: a\n    label: ${text}\n  - b\n`)).rejects.toThrow(refusal(3));
    await expect(batch(`protect:\n  - a\n  - ${text}\ntasks: [b]\n`)).rejects.toThrow(refusal(3));
    expect(() => project(`\nchecks: ${text}\nimage: a\n`)).toThrow(refusal(2));
    expect(() => config(`    description: ${text}\n    vision: true\n`)).toThrow(refusal(6));
    expect(() => readScriptTurns(saved(`turns:\n  - text: ${text}\n  - text: b\n`))).toThrow(refusal(2));
    const quoted = `'${text.replaceAll("'", "''")}'`;
    expect(project(`checks: ${quoted}\nsetup: |-\n  ${text}\n`)).toEqual({ checks: text, setup: text });
  });

  test.each([
    ["tasks:\n  - Count the # of rows", 2],
    ["tasks:\n  - task: # Heading", 2],
    ['tasks:\n  - "Save" #12 is broken', 2],
    ["tasks:\n  - Write a section\n    ## Usage\n  - b", 3],
    ["tasks:\n  - task:\n      # Heading\n      Write it", 3],
    ["tasks:\n  - One\n    - Two", 3],
    ["tasks: [Fix a, b and c]", 1],
    ["tasks:\n  - { task: Fix a, b and c }", 2],
    ["tasks: [a]\nenv: { A: x,y }", 2],
    ["tasks: [a]\nenv:\n  COLOR: #fff", 3],
    ["tasks: [a]\nenv:\n  TITLE: Order # 12", 3],
    ["tasks:\n  - task: a\n    label: issue # 12", 3],
    ["tasks:\n  - task: a\n    label: Count the # signs", 3],
    ["tasks: [a]\njson_schema:\n  description: Total # of rows", 3],
    ["tasks: [a]\nchecks:\n  sh test.sh\n  sh lint.sh", 4],
    ["tasks: [a]\nchecks: 'make\n  lint'", 3],
    ["tasks: [a]\nchecks: >\n  npm test\n  npm run lint", 4],
    ["tasks: [a]\nchecks: make \\\n  -j4", 3],
    ["tasks: [a]\nchecks: true", 2],
    ["tasks: [a]\nchecks: no", 2],
    ["tasks: [a]\njson_schema:\n  $ref: #/a", 3],
  ])("in the batch %j", async (text, line) => {
    await expect(batch(text)).rejects.toThrow(refusal(line));
  });

  test.each([
    ["    args: [--devices, 0,1]", 6],
    ["    description: Our # 1 model", 6],
    ["services:\n  db:\n    command: db\n    ready: [ -f /tmp/up ]", 9],
    ["images:\n  a:\n    run:\n      make\n      strip a", 10],
  ])("in the config %j", (text, line) => {
    expect(() => config(text)).toThrow(refusal(line));
  });
});

test.each(["1234", "007", "1.10", "1e3", "0x1F", "true", "No", "2026-01-02", "1234567890123456789012", ".inf"])(
  "%s is text as typed wherever text is expected",
  async (text) => {
    const task = { task: text, label: text, base_ref: text, env: { A: text }, protect: [text] };
    const written = "tasks: [{ task: X, label: X, base_ref: X, env: { A: X }, protect: [X] }, X]";
    expect((await batch(written.replaceAll("X", text))).tasks).toEqual([task, { task: text }]);
    const { m } = config(`    args: [${text}]\n    env: { A: ${text} }\n    description: ${text}`).models;
    expect(m).toMatchObject({ args: [text], env: { A: text }, description: text });
  },
);

test("a value whose meaning is plain is accepted", async () => {
  const text = `    max_agents: "4"
    vision: "true"
    token_budget: 2_000_000
    description:
    gpus: ["1"]
  1.10: { backend: script, script: s }
default_model: 1.10
limits:
sandbox: { memory: 1e9, cpus: "0.5" }
services:
  redis:
images: { a: { run: [make install] } }`;
  const { models, ...rest } = config(text);
  expect(models.m).toMatchObject({ max_agents: 4, vision: true, token_budget: 2_000_000, gpus: [1] });
  expect(models.m).not.toHaveProperty("description");
  expect(rest).toMatchObject({ default_model: "1.10", sandbox: { memory: 1e9, cpus: 0.5 }, services: { redis: {} } });
  const options = "first_pass: yes\nattempts: '2'\nchecks: False\nmodel:\nenv:\n  A:\njson_schema: { const: 1.10 }";
  expect(await batch(`${options}\ntasks: [!!str 007, fix a, fix b]`)).toEqual({
    ...{ first_pass: true, attempts: 2, checks: false, env: { A: "" }, json_schema: { const: 1.1 } },
    repo_path: process.cwd(),
    tasks: [{ task: "007" }, { task: "fix a" }, { task: "fix b" }],
  });
});

test("one word in the place of a list is its only entry", async () => {
  const folders = { services: ["postgres"], dependency_folders: ["vendor"] };
  expect(project("services: postgres # 16\ndependency_folders: './vendor/'")).toEqual(folders);
  expect(await batch("escalate: big\ntasks: [{ task: a, protect: tests/** }]")).toMatchObject({
    escalate: ["big"],
    tasks: [{ protect: ["tests/**"] }],
  });
  expect(config("python_env_roots: /venvs").python_env_roots).toEqual(["/venvs"]);
  expect(() => project("\nservices: a/b")).toThrow("f.yaml:2: services.0 must");
});

test.each(["protect: a,b", "protect: a b", "protect: none", "protect: no", "escalate: 2", "tasks: list.txt"])(
  "%j could be meant as another list, so it is refused",
  async (line) => {
    const text = line.startsWith("tasks") ? line : `${line}\ntasks: [a]`;
    await expect(batch(text)).rejects.toThrow(/f\.yaml:1: \w+ must be a list/);
  },
);

test.each([
  ["checks: “npm test”", "checks has curly quotes; type straight ones"],
  ["checks: pytest -k ‘a or b’", "checks has curly quotes"],
  ["protect: [“tests/**”]", "protect.0 has curly quotes"],
  ["env: { A: „b“ }", "env.A has curly quotes"],
  ["checks: npm\u00a0test", "checks has a no-break space; type a plain one"],
  ["base_ref: main\u00a0", "base_ref has a no-break space"],
])("%j, as a word processor writes it, is refused", async (line, message) => {
  await expect(batch(`tasks: [a]\n${line}`)).rejects.toThrow(`f.yaml:2: ${message}`);
});

test("curly quotes are kept in prose, and within straight ones", async () => {
  const text = `tasks: [{ task: “Save” fails, label: “Save”, checks: grep "a “b”" it’s, env: { A: '“b”' } }]`;
  expect((await batch(text)).tasks).toEqual([
    { task: "“Save” fails", label: "“Save”", checks: 'grep "a “b”" it’s', env: { A: "“b”" } },
  ]);
});

test("an empty list of a user's models does not allow every model", () => {
  const text = "users:\n  ann:\n    uid: 1\n    gid: 1\n    repos_root: /a\n    models:\n";
  expect(() => config(text)).toThrow("f.yaml:11: users.ann.models must not be empty.");
});

test("comments, escapes and wrapped lines keep working", async () => {
  const text = `timeout: 5m #long
model: small #cheap
repair: 2 #3 is too many
checks: make # all of it
protect: [a,b]
tasks:
  # The first
  - Wrapped
    text  # a comment
  - task: "Two\\nlines \\"here\\" \\u00e9" # quoted
    # About the label
    label: csv # the export
    checks: make &&
      make lint
      --strict
  - task: Learn C#
    checks: >-
      pytest
      tests/a`;
  expect(await batch(text)).toMatchObject({
    ...{ timeout: "5m", model: "small", repair: 2, protect: ["a", "b"] },
    tasks: [
      { task: "Wrapped text" },
      { task: 'Two\nlines "here" é', label: "csv", checks: "make && make lint --strict" },
      { task: "Learn C#", checks: "pytest tests/a" },
    ],
  });
  expect((await batch('{"tasks": ["a\\/b\\f C:\\new"]}')).tasks).toEqual([{ task: "a/b\f C:\new" }]);
});

test("comments in other usual styles are comments", async () => {
  const text = `checks: npm test  #fast
model: small # 3 times cheaper
base_ref: main ## the default
protect:
  - tests/** #keep
env:
  PORT: 8080 # 2 is taken
  DEBUG: 1 #on
tasks:
  - task: a
    label: a # the first
  - task: b
    label: Step b  # 2 of 2`;
  expect(await batch(text)).toMatchObject({
    ...{ checks: "npm test", model: "small", base_ref: "main", protect: ["tests/**"] },
    env: { PORT: "8080", DEBUG: "1" },
    tasks: [{ label: "a" }, { label: "Step b" }],
  });
});

test("the escapes that YAML libraries write for pasted text are read", async () => {
  const text = 'tasks:\n- "10\\_km\\L\\f \\e\\\n  [0m"';
  expect((await batch(text)).tasks).toEqual([{ task: "10\u00a0km\u2028\f \x1b[0m" }]);
  await expect(batch('tasks:\n- "D:\\Logs\\file"')).rejects.toThrow(refusal(2));
});

test("long text is read back as a program wrapped it", async () => {
  const long = `pytest ${Array.from({ length: 40 }, (_, n) => `tests/t${n}.py - x${n}`).join(" ")}`;
  const tasks = [long, `! ${long} #1`, `# ${long}\n${long} \n`].map((text) => ({ task: text, checks: text }));
  for (const options of [{}, { blockQuote: false }]) {
    expect((await batch(stringify({ tasks }, options))).tasks).toEqual(tasks);
  }
});

test("anchors, aliases and merge keys keep working", async () => {
  const text = `checks: &test make test
timeout: &unused 5m
tasks:
  - &first { task: a, label: 1, checks: *test }
  - &second
    task: b
    <<: *first
  - <<: [*second, { model: m, task: c }]
    label: 3`;
  expect((await batch(text)).tasks).toEqual([
    { task: "a", label: "1", checks: "make test" },
    { task: "b", label: "1", checks: "make test" },
    { task: "b", label: "3", checks: "make test", model: "m" },
  ]);
});

test.each([
  ["checks: a\nimage: b\nchecks: c", "3: This is not valid YAML: Map keys must be unique."],
  ["checks: a\n---\nchecks: b", "2: This is not valid YAML: a second document begins here"],
  ["\nchecks: true", "2: checks must be a shell command, not a yes or a no."],
  ["```yaml\nchecks: a\n```", "1: This is not valid YAML: this line is a Markdown code fence"],
  ["services:\n\t- a", "2: This is not valid YAML: a tab is used to indent"],
  ["\nservices: &a [*a]", "2: services.0 is an alias of something that holds it."],
  ["\n<<: a", '2: The file has a "<<" that does not name a mapping'],
  ["\n__proto__: { checks: a }", "2: __proto__ is not a known key."],
])("%j is refused with its line", (text, message) => {
  expect(() => project(text)).toThrow(`f.yaml:${message}`);
});

test("any text that is written plainly arrives whole or is refused", () => {
  const schema = z.strictObject({
    a: z.string(),
    b: z.array(withTextKind("prose", z.string())),
    c: checkCommandSchema,
  });
  const source = { name: "f.yaml", code: "invalid_request" };
  const pieces = [..."!&*#:-?|>%@`'\"[]{},\\~<=. \t", " ", " ", "!!str", "<<", "---", "fix", "a", "07", "1e3", "null"];
  let seed = 16;
  const random = (below) => {
    seed = (seed * 48_271) % 0x7fff_ffff;
    return seed % below;
  };
  let accepted = 0;
  for (let n = 0; n < 1500; n++) {
    const text = Array.from({ length: 1 + random(6) }, () => pieces[random(pieces.length)]).join("");
    // Quotes around the whole text, "#" with a space after it, and a tag on a number are YAML written on purpose.
    if (!text.trim() || /^\s*(["'].*["']\s*(#|$)|!!str\s)|(^|\s)#(\s|$)/.test(text)) continue;
    // So is a "#" after two spaces or a tab, except in prose.
    if (n % 3 !== 1 && /\S(\s{2,}|\t)#\D/.test(text)) continue;
    const values = { a: "x", b: "x", c: "x", ["abc"[n % 3]]: text };
    let value;
    try {
      ({ value } = parseYamlWithSchema(`a: ${values.a}\nb:\n  - ${values.b}\nc: ${values.c}\n`, schema, source));
    } catch (error) {
      expect(error.message, text).toMatch(`f.yaml:${[1, 3, 4][n % 3]}: `);
      continue;
    }
    expect(value, text).toEqual({ a: values.a.trim(), b: [values.b.trim()], c: values.c.trim() });
    accepted++;
  }
  expect(accepted).toBeGreaterThan(200);
});

describe("a file is refused by its size, with the limit", () => {
  test("in bytes", async () => {
    const path = saved(Buffer.alloc(18e6, "a"));
    await expect(readBatchFile(path, {})).rejects.toThrow("f.yaml is over 16 MiB, which is the limit; split the batch");
    expect(() => readScriptTurns(path)).toThrow("f.yaml is over 16 MiB");
    expect(() => loadConfig(path, {})).toThrow("f.yaml is over 4 MiB");
  });

  test("in keys", async () => {
    const text = Array.from({ length: 50_000 }, (_, n) => `k${n}: v\n`).join("");
    await expect(batch(text)).rejects.toThrow("f.yaml:40001: The file has more than 80,000 keys and values");
  });

  const doubling = (entry) =>
    Array.from({ length: 40 }, (_, n) => `k${n + 1}: &a${n + 1} ${entry(`*a${n}`)}\n`).join("");
  test.each([
    ["items", `services: [${"a, ".repeat(3000)}]`, "more than 2,000 keys and values"],
    ["commas", `services: [${",".repeat(5000)}]`, "more than 4,000 comments and punctuation marks"],
    ["lines", "\n".repeat(20_000), "more than 12,000 lines"],
    ["brackets", `a: ${"[".repeat(100_000)}`, "more than 200 levels deep"],
    ["dashes", `${"- ".repeat(1000)}a`, "more than 200 levels deep"],
    ["aliases", `k0: &a0 [x]\n${doubling((alias) => `[${alias}, ${alias}]`)}`, "aliases make it over 4 times"],
    ["merges", `k0: &a0 {}\n${doubling((alias) => `{ <<: [${alias}, ${alias}] }`)}`, "aliases make it over 4 times"],
  ])("in %s", (_, text, message) => {
    expect(() => project(text)).toThrow(message);
  });
});

test("a config is found as agentbox.yml too", () => {
  const home = testFolder();
  const file = join(home, "agentbox", "agentbox.yml");
  mkdirSync(join(home, "agentbox"));
  writeFileSync(file, "data_dir: /d\nrepos_root: /r\nmodels: { m: { backend: script, script: s } }");
  expect(loadConfig(undefined, { XDG_CONFIG_HOME: home }).file).toBe(file);
});
