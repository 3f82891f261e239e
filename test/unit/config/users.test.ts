import { expect, test } from "vitest";
import { parseConfig } from "../../../src/config/load.js";
import { findUser } from "../../../src/config/user-and-model-lookup.js";

const alice = { uid: 1001, gid: 1001, repos_root: "/srv/alice/" };
const models = { far: { backend: "anthropic", model_name: "m" } };
const parse = (fields) =>
  parseConfig(JSON.stringify({ data_dir: "/d", models, users: { alice }, ...fields }), "/c", {});

test.each([
  [8787, "127.0.0.1"],
  ["8787", "127.0.0.1"],
  ["0.0.0.0:8787", "0.0.0.0"],
  ["[::1]:8787", "::1"],
])("http.listen %j is %s", (listen, host) => {
  expect(parse({ http: { listen } }).http.listen).toEqual({ host, port: 8787 });
});

test.each([
  [{ http: { listen: ":8787" } }, "http.listen must be a port"],
  [{ http: { listen: 70_000 } }, "http.listen must be a port"],
  [{ http: { listen: "http://localhost:1" } }, "http.listen must be a port"],
  [{ http: { allowed_hosts: ["*"] } }, "http.allowed_hosts.0 must be a host name"],
  [{ http: { allowed_origins: ["app.example.org"] } }, "http.allowed_origins.0 must be an origin"],
  [{ users: {} }, "users must name a user"],
  [{ users: { "../x": alice } }, "users.../x must match"],
  [{ users: { alice: { ...alice, uid: 64_000 } } }, "users.alice.uid must not be 64000"],
  [{ users: { alice: { uid: 1, gid: 1 } } }, "users.alice.repos_root is required"],
  [{ users: { alice: { ...alice, repos_root: "~/src" } } }, "since ~ would be the service's home"],
  [{ users: { alice: { ...alice, repos_root: "/etc" } } }, "not a system folder"],
  [{ users: { alice: { ...alice, models: ["near"] } } }, "users.alice.models.0 must be one of: far"],
  [{ users: { alice: { ...alice, daily_cap: { cost_usd: 5 } } } }, "models.far.price is required"],
])("%j is refused", (fields, sentence) => {
  expect(() => parse(fields)).toThrow(sentence);
});

test("users replace the owner, keep every local_only mark, and override the daily cap limit by limit", () => {
  const config = parse({
    models: { far: { ...models.far, price: { input: 1, output: 1 } } },
    repos_root: [{ path: "/srv/secret", local_only: true }],
    limits: { daily_cap: { tokens: 100, cost_usd: 1 } },
    users: { alice: { ...alice, repos_root: [{ path: "/srv/alice/", local_only: true }], daily_cap: { tokens: 5 } } },
  });
  expect(findUser(config, "alice")).toMatchObject({ roots: ["/srv/alice"], dailyCap: { tokens: 5, cost_usd: 1 } });
  expect(config.local_only).toEqual(["/srv/secret", "/srv/alice"]);
  for (const name of ["owner", "constructor"]) expect(() => findUser(config, name)).toThrow("has no user named");
});
