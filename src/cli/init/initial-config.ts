import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { CONFIG_SCHEMA_FILE } from "../../config/json-schema.js";
import { type EnvVariables, xdgFolder } from "../../config/locate.js";
import { reposRootSchema } from "../../config/users-and-roots.js";
import { readFileOrEmpty } from "../../util/files.js";
import { type ModelProposal, proposeModels, renderModelEntry } from "./model-proposal.js";

/** What a first config is made from. */
export interface HostDefaults extends ModelProposal {
  dataDir: string;
  reposRoot: string[];
  owner: { uid: number; gid: number };
  viaSudo: boolean;
}

function homeOf(uid: number): string | undefined {
  const entries = readFileOrEmpty("/etc/passwd").split("\n");
  return entries.map((line) => line.split(":")).find((fields) => fields[2] === String(uid))?.[5];
}

function enclosingRepository(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : enclosingRepository(dirname(folder));
}

/** The folder of the current repository's siblings, else home. A home that is a repository does not open /home. */
function proposeReposRoot(folder: string, home: string): string {
  const repository = enclosingRepository(folder);
  const nearby = repository && repository !== home ? [dirname(repository), repository] : [];
  return nearby.find((path) => reposRootSchema.safeParse(path).success) ?? home;
}

/** Under sudo the repositories are those of the person who typed it, not root's. */
export function detectHostDefaults(env: EnvVariables, folder: string, self: HostDefaults["owner"]): HostDefaults {
  const viaSudo = self.uid === 0 && /^[1-9]\d*$/.test(env.SUDO_UID ?? "") && /^\d+$/.test(env.SUDO_GID ?? "");
  const owner = viaSudo ? { uid: Number(env.SUDO_UID), gid: Number(env.SUDO_GID) } : self;
  const home = (viaSudo && homeOf(owner.uid)) || env.HOME || homedir();
  const roots = env.AGENTBOX_REPOS_ROOT?.split(":").filter(Boolean) ?? [];
  return {
    dataDir: env.AGENTBOX_DATA || xdgFolder("data", env),
    reposRoot: roots.length > 0 ? roots : [proposeReposRoot(folder, home)],
    owner,
    ...proposeModels(env),
    viaSudo,
  };
}

export const SMOKE_MODEL_SCRIPT_FILE = "smoke-turns.yaml";

export const SMOKE_MODEL_SCRIPT = `# The smoke model gives these answers in order, whatever it is asked. It is not a language model.
turns:
  - text: I will write one file to show that the sandbox works.
    tool_calls:
      - name: Bash
        input:
          command: echo "Written in the sandbox by uid $(id -u)." > agentbox-smoke.txt
  - text: I wrote agentbox-smoke.txt. This answer is scripted, and no model has read your task.
`;

/** Without a key, it shows as a comment what one key would have given. */
function renderRemoteModels(models: HostDefaults["models"]): string[] {
  if (models.length > 0) return models.flatMap(renderModelEntry);
  const example = proposeModels({ ANTHROPIC_API_KEY: "example" }).models.flatMap(renderModelEntry);
  const advice = "For a real model, export ANTHROPIC_API_KEY, uncomment this and make it the default.";
  return [advice, ...example].map((line) => `# ${line}`);
}

const yamlPath = (path: string): string => (/^\/[\w./@+-]*$/.test(path) ? path : JSON.stringify(path));

export function renderInitialConfig({ dataDir, reposRoot, owner, models }: HostDefaults, setup = ""): string {
  const remote = renderRemoteModels(models).map((line) => `  ${line}`);
  return `# yaml-language-server: $schema=${pathToFileURL(CONFIG_SCHEMA_FILE)}
# The config of agentbox. After a change, run \`agentbox reload\`, or reload the system service.

# Where agentbox keeps its state, workspaces, sockets and logs.
data_dir: ${yamlPath(dataDir)}

# agentbox works only on repositories inside these folders.
repos_root:
${reposRoot.map((root) => `  - ${yamlPath(root)}`).join("\n")}

# The user who owns those repositories. Branches are written as this user.
owner: { uid: ${owner.uid}, gid: ${owner.gid} }

default_model: ${models[0]?.name ?? "smoke"}

# Each model may also set max_agents (default 4) and token_budget. Prices are in US dollars per million tokens.
# \`agentbox models probe NAME\` tries a model, and says what to change if it is refused.
models:
${remote.join("\n")}
  smoke:
    backend: script
    script: ./${SMOKE_MODEL_SCRIPT_FILE}
    description: Replays fixed turns to test the set-up. It is not a language model.

# Claude Code, Codex, Grok and pi are built in; pi suits small models best.
# You can add any CLI that reads its prompt on stdin and answers on stdout.
# agents:
#   shell: { command: [bash] }

${setup && `${setup}\n`}# Databases that a repository may ask for in its .agentbox.yaml. Each run gets its own empty one, on localhost.
# services: { postgres: {}, redis: {} }

# These are the defaults. Uncomment a line to change them.
# sandbox: { memory: 8GiB, cpus: 4, pids: 4096 }
# limits: { timeout: 30m, max_timeout: 4h, max_turns: 60 }
`;
}
