import { execFile, spawnSync } from "node:child_process";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { xdgFolder } from "../../dist/config/locate.js";

/** Compose from PATH, else the one that scripts/bootstrap installs. */
function findCompose() {
  const cached = join(xdgFolder("cache", process.env), "docker-compose/bin/docker-compose");
  const found = [["docker", "compose"], ["docker-compose"], [cached]].find(
    ([program, ...args]) => spawnSync(program, [...args, "version"]).status === 0,
  );
  if (!found) throw new Error("These tests need Docker Compose: put it on PATH, or run scripts/bootstrap.");
  return found;
}

/** Runs Compose on the project in `dir`, under a name of its own, and gives its stdout. */
export function composeIn(dir, name = basename(dir)) {
  const [program, ...prefix] = findCompose();
  const { PATH, HOME, DOCKER_HOST } = process.env;
  const env = { PATH, HOME, ...(DOCKER_HOST && { DOCKER_HOST }), COMPOSE_PROJECT_NAME: name.toLowerCase() };
  return async (...args) =>
    (await promisify(execFile)(program, [...prefix, "--project-directory", dir, ...args], { env })).stdout;
}
