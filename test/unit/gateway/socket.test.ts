import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { connect } from "node:net";
import { dirname } from "node:path";
import { expect, test, vi } from "vitest";
import { NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { OldMediaFilter } from "../../../src/gateway/runs/old-media-filter.js";
import { ask, KEY, setUp, until } from "./harness.js";

const head = (run, framing) => `POST /v1/messages HTTP/1.1\r\nhost: x\r\nx-api-key: ${run.token}\r\n${framing}\r\n\r\n`;

test("only the run's own, unexpired token is accepted, in either header", async () => {
  const { open, api, upstream } = await setUp();
  const [run, other] = [await open(), await open()];
  const refusal = { status: 401, headers: { "x-should-retry": "false" } };
  for (const token of ["", "wrong", other.token, run.grant.token_sha256]) {
    expect(await run.post(ask(), { headers: { "x-api-key": token } })).toMatchObject(refusal);
  }
  const bearer = { headers: { "x-api-key": "", authorization: `Bearer ${run.token}` } };
  expect((await run.post(ask(), bearer)).status).toBe(200);
  await api("open_run", { ...run.grant, expires_at: Date.now() - 1 });
  expect(await run.post(ask())).toMatchObject(refusal);
  await api("open_run", run.grant);
  expect((await run.post(ask())).status).toBe(200);

  expect((await run.meter()).usage.requests).toBe(2);
  expect(upstream.requests.map(({ headers }) => headers["x-api-key"])).toEqual([KEY, KEY]);
  expect(JSON.stringify(upstream.requests)).not.toContain(run.token);
});

test("a socket is open to the sandbox until its run is closed, and each call can be repeated", async () => {
  const { open, api, restart } = await setUp();
  const run = await open();
  const folder = statSync(dirname(run.socketPath));
  expect([folder.mode & 0o777, statSync(run.socketPath).mode & 0o777]).toEqual([0o755, 0o666]);
  await restart();
  expect(statSync(dirname(run.socketPath))).toMatchObject({ ino: folder.ino, birthtimeMs: folder.birthtimeMs });
  expect((await run.post(ask())).status).toBe(200);
  await expect(api("open_run", { ...run.grant, invocation: randomUUID() })).rejects.toThrow("another invocation");

  const meter = await run.close();
  await restart();
  expect(existsSync(dirname(run.socketPath))).toBe(false);
  expect(await run.close()).toEqual(meter);
  for (const _ of [1, 2]) await api("forget_invocation", { invocation: run.ref.invocation });
  expect(existsSync(run.journal)).toBe(false);
  expect(await run.close()).toEqual({ usage: NO_USAGE, in_flight: 0 });
});

test("count_tokens is answered locally and other routes do not exist", async () => {
  const { open, upstream } = await setUp();
  const run = await open();
  const messages = [{ role: "user", content: "x".repeat(4000) }];
  const { json } = await run.post({ messages }, { path: "/v1/messages/count_tokens?beta=true" });
  expect(json.input_tokens).toBeCloseTo(1000, -2);
  expect((await run.post(ask(), { path: "/v1/messages/batches" })).status).toBe(404);
  expect(upstream.requests).toEqual([]);
});

test("malformed, oversized and deeply nested requests are refused with their cause", async () => {
  const { open, upstream } = await setUp({ limits: { model_request: "2MiB", json_depth: 20 } });
  const run = await open();
  for (const [body, status, cause] of [
    ["{", 400, "not valid JSON"],
    ["[]", 400, "JSON object"],
    [ask({ messages: [] }), 400, "messages"],
    [ask({ messages: [{ role: "tool", content: "x" }] }), 400, "messages.0"],
    [ask({ max_tokens: -5 }), 400, "max_tokens"],
    ["[".repeat(100_000), 400, "not valid JSON"],
    ["[".repeat(100_000) + "]".repeat(100_000), 400, "20 levels"],
    [`["\\\\",${"[".repeat(400_000)}`, 400, "too many"],
    [`[${"[],".repeat(110_000)}0]`, 400, "too many"],
    [ask({ system: "x".repeat(2_100_000) }), 413, "2 MiB"],
  ]) {
    expect(await run.post(body)).toMatchObject({ status, text: expect.stringContaining(cause) });
  }
  expect(upstream.requests).toEqual([]);
  expect((await run.meter()).problem).toBeUndefined();
  expect((await run.post(ask({ system: `\\"${"[".repeat(50)}` }))).status).toBe(200);
});

test.each([
  ["/v1/messages", (data) => ({ type: "image", source: { type: "base64", media_type: "image/png", data } })],
  ["/v1/chat/completions", (data) => ({ type: "image_url", image_url: { url: `data:image/png;base64,${data}` } })],
])("on %s, a built-in agent's oversized request loses its oldest images and nothing else", async (path, image) => {
  const { open, upstream } = await setUp({ limits: { model_request: "1MiB" } });
  const quoted = { type: "text", text: `é ${JSON.stringify(image("iVBORquoted"))}` };
  const images = Array.from({ length: 20 }, (_, n) => image(`iVBOR${n}x${"A".repeat(100_000)}`));
  const body = ask({ messages: [{ role: "user", content: [quoted, ...images] }] });
  const run = await open({ drop_old_media: true });
  expect((await run.post(body, { path })).status).toBe(200);
  const [first, ...rest] = upstream.requests[0].body.messages[0].content;
  expect(first).toMatchObject(quoted);
  expect(rest.map(({ source, text }) => source?.data.slice(5, 7) ?? /left out/.test(text))).toEqual([
    ...Array(14).fill(true),
    ...["14", "15", "16", "17", "18", "19"],
  ]);
  expect((await run.post(ask({ system: "x".repeat(1_100_000) }))).status).toBe(413);
});

test("the media filter gives the same bytes wherever a body is split", () => {
  const body = Buffer.from(`{"é":[{"data":"JVBER${"A".repeat(99)}"},{"url":"data:image/gif;base64,R0"}]}`);
  for (let at = 0; at < body.length; at++) {
    const filter = OldMediaFilter.forBody(8000, 1000);
    const kept = [filter.push(body.subarray(0, at)), filter.push(body.subarray(at)), filter.end()];
    expect(String(Buffer.concat(kept))).toBe('{"é":[{"data":"omitted:"},{"url":"omitted:"}]}');
  }
});

test("a body that never ends is refused and its connection dropped", async () => {
  const run = await (await setUp({ limits: { model_request: "1KiB" } })).open();
  const socket = connect(run.socketPath);
  socket.write(`${head(run, "transfer-encoding: chunked")}800\r\n${"x".repeat(2048)}\r\n`);
  expect(String(await once(socket, "data"))).toContain("413");
  await once(socket, "close");
});

test("one run's requests are bounded, without holding up another's, and closing cuts even pipelined ones", async () => {
  const { open, upstream } = await setUp({ handler: ({ body }) => ({ hang: body.system === "hang" }) });
  const [run, other] = [await open(), await open()];
  const body = JSON.stringify(ask({ system: "hang" }));
  const socket = connect(run.socketPath).resume();
  socket.write((head(run, `content-length: ${body.length}`) + body).repeat(64));
  await until(() => expect(upstream.requests).toHaveLength(64));
  expect((await run.post(ask())).status).toBe(429);
  expect((await other.post(ask())).status).toBe(200);
  expect((await run.meter()).in_flight).toBe(64);
  expect(await run.close()).toMatchObject({ in_flight: 0, usage: { requests: 64, estimated: true } });
  await until(() => expect(upstream.requests.filter(({ aborted }) => aborted)).toHaveLength(64));
});

test("connections past the limit are dropped", async () => {
  const run = await (await setUp()).open();
  const sockets = Array.from({ length: 140 }, () => connect(run.socketPath).resume());
  await until(() => expect(sockets.filter(({ closed }) => closed)).toHaveLength(12));
});

test("check_model names the key or script that is wrong", async () => {
  const remote = { backend: "anthropic", model_name: "x" };
  const { api, file, upstream } = await setUp({
    models: ({ url }) => ({ byEnv: { ...remote, endpoint: url, api_key_env: "GATEWAY_TEST_KEY" }, keyless: remote }),
  });
  const check = (model) => api("check_model", { model });
  const fails = (model, words) =>
    expect(check(model)).rejects.toMatchObject({ code: "backend_unavailable", message: expect.stringMatching(words) });
  await fails("byEnv", /GATEWAY_TEST_KEY is not set/);
  vi.stubEnv("GATEWAY_TEST_KEY", KEY);
  await check("byEnv");
  await fails("keyless", /api_key_env or api_key_file/);
  await check("remote");
  file("key", "\n");
  await fails("remote", /\/key is empty/);
  await fails("scripted", /turns\.yaml: it does not exist/);
  file("turns.yaml", "turns:\n  - text: ok\n  - txet: oops\n");
  await fails("scripted", /turns\.yaml:3: turns\.1\.txet is not a known key/);
  await expect(check("nope")).rejects.toMatchObject({ code: "unknown_model" });
  expect(upstream.requests).toEqual([]);
});
