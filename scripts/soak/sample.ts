import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { residentMib } from "../../bench/lib/measure.js";
import { docker, SERVICES } from "../../test/support/stack.js";

/** What is kept on purpose until retention ends: the log, the database, outputs, and what a follow-up needs. */
const RETAINED = /^(logs|runs|invocations|server\/state\.db.*|gateway\/day-.*|launcher\/conversations)$/;

function diskKib(dataDir) {
  const used = { retained: 0, other: 0 };
  const walk = (path, inherited) => {
    const stats = lstatSync(join(dataDir, path));
    const kind = RETAINED.test(path) ? "retained" : inherited;
    used[kind] += stats.blocks / 2;
    if (stats.isDirectory()) for (const name of readdirSync(join(dataDir, path))) walk(join(path, name), kind);
  };
  walk("", "other");
  return used;
}

/** The least of a few looks, since the search for orphans keeps its connection to the engine for five seconds. */
async function openFiles(pid) {
  const counts = [];
  for (; counts.length < 8; await sleep(1000)) counts.push(readdirSync(`/proc/${pid}/fd`).length);
  return Math.min(...counts);
}

async function ofEach(stack, read) {
  return Object.fromEntries(await Promise.all(SERVICES.map(async (name) => [name, await read(stack.pid(name))])));
}

export const readMemoryMib = (stack) => ofEach(stack, (pid) => Math.round(residentMib(pid) * 10) / 10);

export async function listVolumes({ dataDir }) {
  return (await docker.listVolumes({ filters: { label: [`agentbox.instance=${dataDir}`] } })).Volumes ?? [];
}

/** All that a stack at rest holds. */
export async function sample(stack, delegations) {
  // An installation has one empty volume for each image that it uses, from the first pass of gc on.
  const volumes = (await listVolumes(stack)).filter(({ Labels }) => Labels["agentbox.role"] !== "image-mark");
  return {
    delegations,
    memory_mib: await readMemoryMib(stack),
    open_files: await ofEach(stack, openFiles),
    containers: (await stack.containers()).length,
    volumes: volumes.length,
    disk_kib: diskKib(stack.dataDir),
  };
}
