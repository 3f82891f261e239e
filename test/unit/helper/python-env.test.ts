import { chmodSync, mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkPythonEnv } from "../../../src/helper/check-python-env.js";
import { testFolder } from "../../support/api-double.js";
import { writeFiles } from "../../support/repos.js";

function setUp() {
  const top = realpathSync(testFolder());
  const root = join(top, "root");
  for (const dir of [join(root, "py-3.12.1"), join(top, "outside")]) {
    writeFiles(dir, { "bin/python3": "", "lib/python3.12/os.py": "" });
    chmodSync(dir, 0o755);
  }
  symlinkSync("py-3.12.1", join(root, "py"));
  let count = 0;
  const venv = (interpreter) => {
    const dir = join(root, `env-${++count}`);
    writeFiles(dir, { "pyvenv.cfg": "", "lib/python3.2/site-packages/a.py": "" });
    chmodSync(dir, 0o755);
    mkdirSync(join(dir, "bin"));
    symlinkSync("python3", join(dir, "bin/python"));
    if (interpreter) symlinkSync(interpreter, join(dir, "bin/python3"));
    return dir;
  };
  const check = (path, more) =>
    checkPythonEnv({ roots: [{ path: root, real: root }], path, uid: process.getuid(), otherImages: false, ...more });
  return { top, root, venv, check };
}

test("an interpreter in a root comes along, under the name that the link gives it", async () => {
  const { root, venv, check } = setUp();
  const env = venv(join(root, "py/bin/python3"));
  expect(await check(`${env}/`)).toEqual({
    env: { path: env, real: env },
    interpreter: { path: join(root, "py"), real: join(root, "py-3.12.1") },
  });
});

test("each refusal names its cause", async () => {
  const { top, root, venv, check } = setUp();
  const good = venv(join(root, "py/bin/python3"));
  symlinkSync(join(top, "outside"), join(root, "link"));
  writeFiles(root, { "home/bin/python": "" });
  chmodSync(join(root, "home"), 0o755);
  await expect(check(join(root, "link"))).rejects.toThrow("link that leads outside");
  await expect(check(join(root, "absent"))).rejects.toThrow("is not a folder");
  await expect(check(join(root, "home"))).rejects.toThrow("neither pyvenv.cfg");
  await expect(check(venv())).rejects.toThrow("has no bin/python");
  await expect(check(venv("python"))).rejects.toThrow("has no bin/python");
  await expect(check(venv(join(top, "outside/bin/python3")))).rejects.toThrow("leads outside python_env_roots");
  await expect(check(venv(join(root, "home/bin/python")))).rejects.toThrow("leads to no Python");
  await expect(check(venv("/usr/bin/python3"))).rejects.toThrow("needs python3.2");
  await expect(check(good, { uid: process.getuid() + 1 })).rejects.toThrow("another user");
  chmodSync(good, 0o700);
  await expect(check(good)).rejects.toThrow("chmod");
});
