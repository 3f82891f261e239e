import type { SetupProxyProblems } from "../../contract/internal/environment-api.js";
import type { OnboardFailureCause } from "../../contract/public/onboard-api.js";
import type { CheckResult } from "../../contract/public/results.js";
import { formatRefusedHosts } from "./project-warnings.js";

// The output is untrusted, so a message includes only the names that these patterns capture.

const MISSING_LIBRARY = [
  /fatal error: ([\w+./-]{1,60}\.h(?:pp)?): No such file/,
  /cannot find (-l[\w+.-]{1,40})/,
  /\b(lib[\w+.-]{1,60}): cannot open shared object file/,
  /(?:No package|Package) '?([\w+.-]{1,60})'?,? (?:found|was not found in the pkg-config|required by)/,
  /The system library `([\w+.-]{1,60})` required by/,
  /Could NOT find (\w{1,60})/,
];

const MISSING_COMMAND = [
  /(?:^|: )([\w+.-]{1,40}): (?:command )?not found$/m,
  /exec: "([\w+.-]{1,40})": executable file not found/,
  /\bspawn(?:Sync)? ([\w+.-]{1,40}) ENOENT/,
  /Cannot run program "([\w+.-]{1,40})"/,
];

const NO_CONNECTION =
  /refused|could not connect|cannot connect|failed to connect|connect call failed|is the server running/i;

/** By the name that the config would give each. */
const SERVICES: Record<string, RegExp> = {
  postgres: /(?:[:. ]|port=)5432\b/,
  redis: /(?:[:. ]|port=)6379\b/,
  mysql: /(?:[:. ]|port=)3306\b|mysqld\.sock/,
  mongodb: /(?:[:. ]|port=)27017\b/,
};

const NO_NETWORK =
  /EAI_AGAIN|ENOTFOUND|ENETUNREACH|Temporary failure in name resolution|Name or service not known|Could not resolve host|UnknownHostException|network is unreachable|failed to lookup address|dial tcp: lookup /i;

interface OnboardingOutput {
  /** With the output of the set-up steps that failed. Undefined if none did. */
  setupFailure: (SetupProxyProblems & { output: string }) | undefined;
  /** Undefined if there is no test command. */
  check: Pick<CheckResult, "passed" | "kind" | "error"> | undefined;
  checkOutput: string;
  /** The names that the repository asks for, and those that the config has. */
  services: { named: string[]; listed: string[] };
}

function firstName(output: string, patterns: RegExp[]): string | undefined {
  return patterns.map((pattern) => pattern.exec(output)?.[1]).find(Boolean);
}

function missingLibraryOrCommand(output: string): OnboardFailureCause[] {
  const [library, command] = [firstName(output, MISSING_LIBRARY), firstName(output, MISSING_COMMAND)];
  const advice =
    "Add the Debian package that has it to an entry of images in the config, and name that image in .agentbox.yaml.";
  const causes: OnboardFailureCause[] = [];
  if (library)
    causes.push({ code: "missing_library", message: `The system library for ${library} is missing. ${advice}` });
  if (command) causes.push({ code: "missing_command", message: `The command ${command} is missing. ${advice}` });
  return causes;
}

function neededServices({ checkOutput, services: { named, listed } }: OnboardingOutput): OnboardFailureCause[] {
  const lines = checkOutput.split("\n");
  // Some clients name the port on one line and the failure on the next.
  const failures = lines.flatMap((line, n) => (NO_CONNECTION.test(line) ? `${lines[n - 1] ?? ""} ${line}` : []));
  return Object.entries(SERVICES).flatMap(([name, port]) => {
    if (named.includes(name) || !failures.some((line) => port.test(line))) return [];
    const isListed = listed.includes(name);
    const advice = `${isListed ? "Add" : `List ${name} under services in the config, and add`} services: [${name}] to .agentbox.yaml.`;
    return {
      code: "needs_service",
      message: `The tests need ${name}. ${advice}`,
      service: isListed ? name : undefined,
    };
  });
}

function setupCauses({ setupFailure }: OnboardingOutput): OnboardFailureCause[] {
  if (!setupFailure) return [];
  const hosts = formatRefusedHosts(setupFailure.refused_hosts);
  const refused: OnboardFailureCause = {
    code: "refused_host",
    message: `Set-up was refused ${hosts}. Add what it needs to setup.allow_hosts in the config.`,
  };
  const logins = [...new Set(setupFailure.registry_problems)].map(
    (message): OnboardFailureCause => ({ code: "registry_login", message }),
  );
  const causes = [...logins, ...(hosts ? [refused] : []), ...missingLibraryOrCommand(setupFailure.output)];
  const message =
    "Set-up failed; read its output. If the project is installed in another way, give setup in .agentbox.yaml.";
  return causes.length > 0 ? causes : [{ code: "setup_failed", message }];
}

function testCauses(evidence: OnboardingOutput): OnboardFailureCause[] {
  const { check, checkOutput, setupFailure } = evidence;
  if (!check) return [{ code: "no_tests", message: "No test command was found. Give it as checks in .agentbox.yaml." }];
  if (check.passed || check.kind === "setup_failed") return [];
  const network: OnboardFailureCause = {
    code: "needs_network",
    message:
      "Some tests reach for the network, which a sandbox does not have. Leave them out in checks, or fetch their data in setup.",
  };
  const causes = [
    ...neededServices(evidence),
    // After a failed install, a missing command is its consequence.
    ...(setupFailure ? [] : missingLibraryOrCommand(checkOutput)),
    ...(NO_NETWORK.test(checkOutput) ? [network] : []),
  ];
  if (causes.length > 0 || setupFailure) return causes;
  const own =
    "The tests failed, and the output shows no cause in the sandbox. Check that they pass on this commit by hand.";
  const message = check.kind === "checks_failed" ? own : (check.error ?? "The tests were stopped.");
  return [{ code: "tests_failed", message }];
}

/** Why a first run failed, as far as its output shows. */
export function findOnboardingProblems(evidence: OnboardingOutput): OnboardFailureCause[] {
  return [...setupCauses(evidence), ...testCauses(evidence)];
}
