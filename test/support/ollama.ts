import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { xdgFolder } from "../../dist/config/locate.js";
import { freePort } from "./http.js";
import { until } from "./stack.js";

export const blobDigest = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
/** More threads only slow a model this small. */
export const PARAMETERS = { num_thread: 1 };

function findOllama() {
  const folders = [...process.env.PATH.split(":"), join(xdgFolder("cache", process.env), "ollama/bin")];
  const found = folders.map((folder) => join(folder, "ollama")).find((path) => fs.existsSync(path));
  if (found) return found;
  throw new Error(
    "These tests need Ollama. Put it on PATH, or install micromamba, mamba or conda and run scripts/bootstrap.",
  );
}

/** A real Ollama server on a loopback port, with a home of its own and no models. */
export async function startOllama() {
  const program = findOllama();
  const home = fs.mkdtempSync(join(tmpdir(), "abx-ollama-"));
  const url = `http://127.0.0.1:${await freePort()}`;
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    OLLAMA_HOST: url,
    OLLAMA_NO_CLOUD: "1",
    CUDA_VISIBLE_DEVICES: "-1",
  };
  // In a process group of its own, so that its runners end with it.
  const child = spawn(program, ["serve"], { env, stdio: ["ignore", "ignore", "pipe"], detached: true });
  let log = "";
  child.stderr.on("data", (chunk) => {
    log = (log + chunk).slice(-4000);
  });

  const ollama = {
    url,
    pid: child.pid,

    async api(path, body) {
      const init = body && { method: "POST", body: Buffer.isBuffer(body) ? body : JSON.stringify(body) };
      const reply = await fetch(`${url}/api/${path}`, init);
      const text = await reply.text();
      if (!reply.ok) throw new Error(`Ollama answered ${path} with ${reply.status}: ${text}`);
      return text && JSON.parse(text);
    },

    /** Imports a model from gguf.ts, and gives its config entry. */
    async add(name, { gguf, template }, fields = {}) {
      await ollama.api(`blobs/${blobDigest(gguf)}`, gguf);
      const files = { "model.gguf": blobDigest(gguf) };
      await ollama.api("create", { model: name, files, template, parameters: PARAMETERS, stream: false });
      return ollama.entry(name, fields);
    },

    entry: (name, fields = {}) => ({ backend: "ollama", ollama_model: name, endpoint: url, ...fields }),
    /** Loads a model as another user of the server would. */
    load: (model) => ollama.api("generate", { model, stream: false }),
    loaded: async () => (await ollama.api("ps")).models.map(({ name }) => name).sort(),

    async close() {
      if (child.exitCode === null && child.signalCode === null) {
        process.kill(-child.pid, "SIGKILL");
        await once(child, "exit");
      }
      fs.rmSync(home, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  await until(() => {
    if (child.exitCode !== null) throw new Error(`Ollama exited: ${log}`);
    return ollama.api("version").catch(() => false);
  }, "Ollama to listen");
  return ollama;
}
