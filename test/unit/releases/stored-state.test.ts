import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { createClient } from "../../../dist/client/client.js";
import { parseConfig } from "../../../dist/config/load.js";
import { createServer } from "../../../dist/server/main.js";
import { startService } from "../../../dist/service/start-service.js";
import { freePort } from "../../support/http.js";
import { RELEASES, unpackRelease } from "../../support/releases.js";

// The real server, with no launcher or gateway behind it.
describe.each(RELEASES)("what %s stored", (release) => {
  let dir;
  let stored;
  let server;
  let port;
  const clientOf = (token) => createClient({ url: `http://127.0.0.1:${port}`, token, env: {} });

  beforeAll(async () => {
    vi.stubEnv("AGENTBOX_LOG_LEVEL", "silent");
    dir = mkdtempSync(join(tmpdir(), "abx-"));
    stored = unpackRelease(release, dir);
    port = await freePort();
    const written = {
      data_dir: join(dir, "data"),
      repos_root: join(dir, "repos"),
      models: { smoke: { backend: "script", script: "turns.yaml" }, ...stored.models },
      agents: { shell: { command: ["bash"] } },
      http: { listen: port },
    };
    const config = parseConfig(JSON.stringify(written), join(dir, "agentbox.yaml"), {});
    server = await startService("server", config, createServer);
  });

  afterAll(async () => {
    await server?.close();
    rmSync(dir, { recursive: true });
  });

  test("gives the results, output, lists, log and statistics that the release gave", async () => {
    expect(stored.calls.map(({ name }) => name)).toEqual(expect.arrayContaining(["dispatch_inspect", "read_log"]));
    for (const { name, request, response } of stored.calls) {
      // A cursor names the log's file by its place on the disk.
      const { cursor: _, ...lasting } = response;
      expect(await clientOf(stored.tokens.owner).call(name, request), JSON.stringify([name, request])).toMatchObject(
        lasting,
      );
    }
  });

  test("keeps the queued task, and knows the batch again", async () => {
    const client = clientOf(stored.tokens.owner);
    const { queued, batch1, batch2 } = stored.handles;
    expect(await client.dispatchInspect({ handle: queued })).toMatchObject({ state: "running" });
    expect((await client.delegateBatch(stored.batch)).tasks).toMatchObject(
      [batch1, batch2].map((handle) => ({ handle, state: "completed", started_now: false })),
    );
  });

  test("admits its tokens to every kind of route, but for the revoked one", async () => {
    const { owner, admin, revoked } = stored.tokens;
    const statusOf = async (path, token) => {
      const response = await fetch(`http://127.0.0.1:${port}${path}`, {
        headers: { authorization: `Bearer ${token}` },
      });
      await response.arrayBuffer();
      return response.status;
    };
    for (const path of ["/healthz", "/metrics", "/v1/openapi.json"]) {
      expect(await Promise.all([owner, admin, revoked].map((token) => statusOf(path, token))), path).toEqual([
        200, 200, 401,
      ]);
    }
  });
});
