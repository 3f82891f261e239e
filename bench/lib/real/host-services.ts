// Throwaway databases for a run by hand, on loopback at their usual ports, which many test suites take for granted.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "../../../test/support/stack.js";

const HOST = "127.0.0.1";
const NOBODY = 65534;

const SERVICES = {
  redis: {
    port: 6379,
    script: `exec redis-server --bind ${HOST} --port 6379 --save ""`,
    ready: "Ready to accept connections",
    env: { REDIS_URL: `redis://${HOST}:6379` },
  },
  postgres: {
    port: 5432,
    script: `PATH=$(pg_config --bindir):$PATH
      initdb --pgdata data --username postgres --auth trust --no-sync
      exec postgres -D data -h ${HOST} -p 5432 -k "$PWD" -F`,
    ready: "ready to accept connections",
    env: {
      DATABASE_URL: `postgres://postgres:postgres@${HOST}:5432/postgres`,
      PGHOST: HOST,
      PGPORT: "5432",
      PGUSER: "postgres",
      PGPASSWORD: "postgres",
      PGDATABASE: "postgres",
    },
  },
};

/** Tests must never reach a database that someone else started. */
async function requireFreePort(name, port) {
  const server = createServer().listen(port, HOST);
  await once(server, "listening").catch((cause) => {
    throw new Error(`Port ${port} is in use, so a throwaway ${name} cannot start; stop what listens there.`, { cause });
  });
  await new Promise((resolve) => server.close(resolve));
}

async function start(name, prelude, env) {
  if (!Object.hasOwn(SERVICES, name)) throw new Error(`Only ${Object.keys(SERVICES).join(" and ")} can run by hand.`);
  const { port, script, ready } = SERVICES[name];
  await requireFreePort(name, port);
  const cwd = mkdtempSync(join(tmpdir(), "abx-service-"));
  // PostgreSQL refuses to run as root.
  const user = name === "postgres" && process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(cwd, user.uid, user.gid);
  const child = spawn("bash", ["-ec", `${prelude}\n${script}`], {
    cwd,
    env,
    stdio: ["ignore", "pipe", "pipe"],
    ...user,
  });
  const exited = once(child, "exit");
  let printed = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (printed += chunk));
  const stop = async () => {
    child.kill("SIGINT");
    await exited;
    rmSync(cwd, { recursive: true, force: true });
  };
  try {
    await until(() => printed.includes(ready) || child.exitCode !== null, `${name} to start`);
    if (child.exitCode !== null) throw new Error(`The throwaway ${name} did not start: ${printed}`);
  } catch (error) {
    await stop();
    throw error;
  }
  return stop;
}

/** Starts the services after the shell code `prelude`, and gives the variables that name them. */
export async function startHostServices(names, prelude, env) {
  const stops = [];
  const stopAll = () => Promise.all(stops.map((stop) => stop()));
  try {
    for (const name of names) stops.push(await start(name, prelude, env));
  } catch (error) {
    await stopAll();
    throw error;
  }
  return { env: Object.assign({}, ...names.map((name) => SERVICES[name].env)), [Symbol.asyncDispose]: stopAll };
}
