import { expect, test } from "vitest";
import { updateProjectFileText } from "../../../src/cli/update-project-file.js";
import { parseYamlWithSchema } from "../../../src/config/yaml-file.js";
import { projectFileSchema } from "../../../src/contract/public/project-file.js";
import { findOnboardingProblems } from "../../../src/server/projects/onboarding-problems.js";

const FAILED = { passed: false, kind: "checks_failed" };

function causes(evidence) {
  const services = { named: [], listed: ["postgres"] };
  return findOnboardingProblems({
    check: FAILED,
    checkOutput: "",
    services,
    ...evidence,
  });
}

test.each([
  ["Error: connect ECONNREFUSED 127.0.0.1:5432", "needs_service", "Add services: [postgres]"],
  ['connection to server at "localhost" (::1), port 5432 failed: Connection refused', "needs_service", "postgres"],
  ["Error 111 connecting to localhost:6379. Connection refused.", "needs_service", "List redis under services"],
  ["dial tcp [::1]:6379: connect: connection refused", "needs_service", "redis"],
  ["Error: getaddrinfo EAI_AGAIN api.example", "needs_network", "network"],
  ["java.net.UnknownHostException: api.example", "needs_network", "network"],
  ["ImportError: libGL.so.1: cannot open shared object file: No such file", "missing_library", "libGL.so.1"],
  ["a.c:1:10: fatal error: libxml/parser.h: No such file or directory", "missing_library", "libxml/parser.h"],
  ["sh: 1: protoc: not found", "missing_command", "protoc"],
  ["bash: line 1: gradle: command not found", "missing_command", "gradle"],
  ["AssertionError: 5432 != 6379", "tests_failed", "by hand"],
])("tests that print %j", (checkOutput, code, words) => {
  expect(causes({ checkOutput })).toMatchObject([{ code, message: expect.stringContaining(words) }]);
});

test("a failed set-up is the cause, and not the missing command that follows from it", () => {
  const after = (failure) =>
    causes({
      setupFailure: { output: "403", refused_hosts: [], registry_problems: [], ...failure },
      checkOutput: "sh: 1: vitest: not found",
    });
  expect(after({ refused_hosts: ["cdn.example"] })).toMatchObject([
    { code: "refused_host", message: expect.stringContaining("cdn.example") },
  ]);
  expect(after({ registry_problems: ["Refused."] })).toEqual([{ code: "registry_login", message: "Refused." }]);
  expect(after({})).toMatchObject([{ code: "setup_failed" }]);
  expect(after({ output: "ld: cannot find -lpcap" })).toMatchObject([{ code: "missing_library" }]);
});

test("tests that pass have no cause, whatever they print", () => {
  expect(causes({ check: { passed: true }, checkOutput: "ECONNREFUSED 127.0.0.1:5432" })).toEqual([]);
  expect(causes({ check: undefined }).map(({ code }) => code)).toEqual(["no_tests"]);
});

test("the saved project file reads back as what was found, and keeps what it already said", () => {
  const read = (text) => parseYamlWithSchema(text, projectFileSchema, { name: "file", code: "invalid_request" }).value;
  const command = "! grep 'a: b' # c";
  const projects = [{ folder: "a", install: "x\nsetup: y" }];
  const findings = { projects, command, services: [], causes: [{ service: "postgres" }] };
  expect(read(updateProjectFileText("", findings))).toEqual({ checks: command, services: ["postgres"] });
  expect(updateProjectFileText("# mine\n", findings)).toMatch(/^# mine\n/);
  const mine = "# mine\nchecks: make # why\nservices: [redis]\n";
  expect(updateProjectFileText(mine, { ...findings, services: ["redis"] })).toBe(
    mine.replace("redis", "redis, postgres"),
  );
  expect(updateProjectFileText(mine, { ...findings, services: ["redis"], causes: [] })).toBe(mine);
  expect(read(updateProjectFileText("{ setup: false }", findings))).toEqual({
    setup: false,
    checks: command,
    services: ["postgres"],
  });
});
