import { expect, test } from "vitest";
import { filterEnvForProcess } from "../../../src/cli/up/child-process.js";

test("a provider key reaches the gateway alone, even one whose name is on the allow-list", () => {
  const common = { PATH: "/bin", DOCKER_HOST: "unix:///x", AGENTBOX_DATA: "/d" };
  const gatewayOnly = { MY_KEY: "a", AGENTBOX_PROVIDER_KEY: "b", HTTPS_PROXY: "c" };
  const env = { ...common, ...gatewayOnly, AWS_SECRET_ACCESS_KEY: "d", AGENTBOX_API_TOKEN: "e", NODE_OPTIONS: "f" };
  const keys = ["MY_KEY", "AGENTBOX_PROVIDER_KEY"];
  expect(filterEnvForProcess("server", keys, env)).toEqual(common);
  expect(filterEnvForProcess("launcher", keys, env)).toEqual(common);
  expect(filterEnvForProcess("gateway", keys, env)).toEqual({ ...common, ...gatewayOnly });
});
