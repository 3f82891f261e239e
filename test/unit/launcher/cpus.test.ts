import { expect, test } from "vitest";
import {
  filterCpuInfoFiles,
  leastUsedCpus,
  parseCpuList,
} from "../../../src/launcher/executors/docker/sandboxes/cpu-assignments.js";

test("a list of CPUs may have ranges and gaps", () => {
  expect(parseCpuList("0-2,8,10-11\n")).toEqual([0, 1, 2, 8, 10, 11]);
});

test("sandboxes share a CPU only once all are taken, and then evenly", () => {
  const online = parseCpuList("0-127");
  const taken = [];
  const add = () => taken.push(...leastUsedCpus(online, taken, 4, (taken.length * 37) % 128));
  for (let i = 0; i < 32; i++) add();
  expect(new Set(taken).size).toBe(128);
  for (let i = 0; i < 32; i++) add();
  expect(taken.sort((a, b) => a - b)).toEqual(online.flatMap((cpu) => [cpu, cpu]));
});

test("the kernel's files keep the chosen CPUs and all that is not about one", () => {
  const all = parseCpuList("0-127");
  const info = (cpus) => `${cpus.map((cpu) => `processor\t: ${cpu}\nmodel name\t: X\n\n`).join("")}Hardware\t: Y\n`;
  const stat = (cpus) => `cpu  9 9\n${cpus.map((cpu) => `cpu${cpu} 1 2\n`).join("")}btime 5\n`;
  expect(filterCpuInfoFiles({ online: "0-127\n", cpuinfo: info(all), stat: stat(all) }, [1, 100])).toEqual({
    online: "1,100\n",
    cpuinfo: info([1, 100]),
    stat: stat([1, 100]),
  });
});
