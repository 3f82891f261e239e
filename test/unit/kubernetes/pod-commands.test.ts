import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { VOLUME_PATHS } from "../../../src/helper/pod/pod-paths.js";
import { downloadResults } from "../../../src/launcher/executors/kubernetes/git-object-transfer.js";
import { END_OF_OUTPUT, PodCommands } from "../../../src/launcher/executors/kubernetes/pod-commands.js";

/** Commands whose every exec prints these chunks, and exits so. */
function commandsThat(chunks, exitCode = 0) {
  let kills = 0;
  const exec = async (_pod, _container, _argv, { stdout }) => {
    for (const chunk of chunks) await new Promise((resolve) => stdout.write(Buffer.from(chunk), resolve));
    return { exitCode, stderr: "" };
  };
  const target = { pod: "p", container: "c", signal: new AbortController().signal, countKill: () => ++kills };
  return new PodCommands({ exec }, { warn() {} }, target);
}

test("output is given without its last mark, however it is split", async () => {
  const output = `text${END_OF_OUTPUT}`;
  for (let at = 1; at < output.length; at++) {
    expect(await commandsThat([output.slice(0, at), output.slice(at)]).read("test", [])).toBe("text");
  }
});

test.each([[[]], [["half of it"]], [[`${END_OF_OUTPUT} and more`]]])(
  "a success that prints %j was cut off",
  async (chunks) => {
    await expect(commandsThat(chunks).read("test", [])).rejects.toMatchObject({ code: "engine_unavailable" });
  },
);

test("a command that is killed again and again is not repeated for ever", async () => {
  const [commands, codes] = [commandsThat([], 137), []];
  for (let times = 0; times < 4; times++) codes.push(await commands.read("test", []).catch(({ code }) => code));
  expect(codes).toEqual([...Array(3).fill("engine_unavailable"), "repository"]);
});

test("a full volume is not taken for a full data_dir", async () => {
  const commands = commandsThat([JSON.stringify({ code: "disk_full", error: "Full." }), END_OF_OUTPUT]);
  await expect(commands.step("weigh", {}, z.object({}))).rejects.toMatchObject({
    code: "repository",
    message: expect.stringContaining("volume_size"),
  });
});

test("a pack that takes fewer blocks than its size, as on ZFS, arrives whole", async () => {
  const dir = fs.mkdtempSync(join(tmpdir(), "abx-"));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  const onVolume = (text) => text.replace(VOLUME_PATHS.root, dir);
  const name = `pack-${"a".repeat(40)}.pack`;
  const pack = join(onVolume(VOLUME_PATHS.results), name);
  fs.mkdirSync(onVolume(VOLUME_PATHS.results), { recursive: true });
  fs.writeFileSync(pack, "PACK");
  fs.truncateSync(pack, 100_000);
  const exec = async (_pod, _container, [program, ...args], { stdout }) => {
    const ran = spawnSync(program, args.map(onVolume));
    await new Promise((resolve) => stdout.write(ran.stdout, resolve));
    return { exitCode: ran.status, stderr: `${ran.stderr}` };
  };
  const commands = new PodCommands({ exec }, { warn() {} }, { signal: new AbortController().signal });
  await downloadResults(commands, join(dir, "fetched"), 2 ** 20);
  expect(fs.readFileSync(join(dir, "fetched", name)).equals(fs.readFileSync(pack))).toBe(true);
});
