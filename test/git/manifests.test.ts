import { expect, test } from "vitest";
import { detectSetup } from "../../src/ecosystems/detect-setup.js";
import { resolveProjectSettings } from "../../src/server/projects/resolve-project-settings.js";
import { pipeline } from "../support/pipeline.js";
import { commitFiles, git } from "../support/repos.js";
import { SAVED_AS } from "../support/saved-as.js";

test("an included requirements list and a submodule's commit count as manifests, and other files do not", async () => {
  const { repo, resolve } = pipeline();
  const path = repo({ "requirements.txt": "-r ./deps/base.in\n", "deps/base.in": "a\n" });
  const digests = new Set();
  const count = async () => digests.add((await resolve(path)).manifests.head.digest).size;
  expect(await count()).toBe(1);
  commitFiles(path, { "notes.txt": "n" });
  expect(await count()).toBe(1);
  commitFiles(path, { "deps/base.in": "b\n" });
  expect(await count()).toBe(2);
  git(path, "update-index", "--add", "--cacheinfo", `160000,${git(path, "rev-parse", "HEAD")},lib`);
  git(path, "commit", "-qm", "Add a submodule");
  expect(await count()).toBe(3);
});

test.each(Object.entries(SAVED_AS))(".agentbox.yaml is read when saved as %s", async (_, save) => {
  const { repo, resolve } = pipeline();
  const text = "setup: make vendor\nchecks: |\n  make\n  echo café\ndependency_folders: [./vendor/]\n";
  const { manifests } = await resolve(repo({ ".agentbox.yaml": save(text) }));
  const { project } = resolveProjectSettings(
    { images: {}, setup: { allow_hosts: [], registries: {} } },
    { repository: "/r", ...manifests },
  );
  expect(project.checks.trim()).toBe("make\necho café");
  expect(project.setup.recipe).toMatchObject({ steps: [{ command: "make vendor" }], folders: ["vendor"] });
});

test.each(Object.entries(SAVED_AS))("manifests and version files are read when saved as %s", async (_, save) => {
  const { repo, resolve } = pipeline();
  const files = {
    "wéb app/package.json": '{\n  "scripts": { "test": "vitest" }\n}\n',
    "wéb app/.nvmrc": "22\n",
    ".tool-versions": "# tools\ngolang 1.23.4\n",
    "api/pyproject.toml": '[project]\nrequires-python = "<3.12"\ndependencies = ["a"]\n',
    "api/tests/test_a.py": "\n",
    "api/tests/test_b.py": "\n",
  };
  const path = repo(Object.fromEntries(Object.entries(files).map(([name, text]) => [name, save(text)])));
  const { test, requests } = detectSetup((await resolve(path)).manifests.head);
  expect(test).toBe("(cd api && . .venv/bin/activate && python -m pytest) && (cd 'wéb app' && npm test)");
  expect(requests.map(({ versions }) => versions[0])).toEqual(["3.11.*", "22.*", "==1.23.4"]);
});
