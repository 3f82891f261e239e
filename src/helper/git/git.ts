import { bytesOf } from "../files.js";
import { attempt, type Outcome, type ProgramOptions, run, start } from "../program.js";

export const IDENTITY = { name: "agentbox", email: "agentbox@localhost" } as const;

const SEALED_ENV = {
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_ATTR_NOSYSTEM: "1",
  GIT_NO_REPLACE_OBJECTS: "1",
  GIT_NO_LAZY_FETCH: "1",
  GIT_ALLOW_PROTOCOL: "none",
  GIT_OPTIONAL_LOCKS: "0",
  GIT_AUTHOR_NAME: IDENTITY.name,
  GIT_AUTHOR_EMAIL: IDENTITY.email,
  GIT_COMMITTER_NAME: IDENTITY.name,
  GIT_COMMITTER_EMAIL: IDENTITY.email,
  // A repository's config may name `~`, which git refuses to read without a home.
  HOME: "/nonexistent",
};

/** These outrank a repository's own config. */
const SEALED_CONFIG = {
  "core.hooksPath": "/dev/null",
  "core.fsmonitor": "false",
  "core.commitGraph": "false",
  "core.multiPackIndex": "false",
  "core.safecrlf": "false",
  "pack.threads": "2",
};

export interface GitPlace {
  gitDir: string;
  workTree?: string;
  index?: string;
  /** Where new objects go, if not into `gitDir`. */
  objects?: string;
  alternates?: string[];
  config?: Record<string, string>;
  env?: Record<string, string>;
  /** For each command. */
  timeoutMs?: number;
}

/** Text is bytes, one latin1 character each. */
type Input = string | Buffer;

export function nulTerminated(items: string[]): string {
  return items.map((item) => `${item}\0`).join("");
}

export function asLines(items: string[]): string {
  return items.map((item) => `${item}\n`).join("");
}

/** Git in one place, with no config of the host's, no hook, no monitor and no transport. */
export class Git {
  readonly place: GitPlace;

  constructor(place: GitPlace) {
    this.place = place;
  }

  with(changes: Partial<GitPlace>): Git {
    return new Git({ ...this.place, ...changes });
  }

  attempt(args: string[], input?: Input): Promise<Outcome> {
    return attempt(["git", ...args], this.#options(input));
  }

  /** The output without its last newline. */
  async text(args: string[], input?: Input): Promise<string> {
    const { stdout } = await run(["git", ...args], this.#options(input));
    return stdout.toString("latin1").replace(/\n$/, "");
  }

  async lines(args: string[], input?: Input): Promise<string[]> {
    const text = await this.text(args, input);
    return text ? text.split("\n") : [];
  }

  /** The output of a command that was given `-z`. */
  async records(args: string[], input?: Input): Promise<string[]> {
    return (await this.text(args, input)).split("\0").slice(0, -1);
  }

  /** At most `maxBytes` of the output. */
  head(args: string[], maxBytes: number): Promise<Outcome> {
    return run(["git", ...args], { ...this.#options(), maxBytes });
  }

  /** The output as it comes, one latin1 character a byte. A reader that leaves early stops the command. */
  async *stream(args: string[]): AsyncGenerator<string> {
    const { child, ended } = start(["git", ...args], this.#options());
    try {
      yield* child.stdout.setEncoding("latin1");
      const { ok, stderr } = await ended;
      if (!ok) throw new Error(stderr);
    } finally {
      child.kill("SIGKILL");
      await ended;
    }
  }

  /** Streams a command's output into another's input, so that its size does not matter. */
  async pipe(args: string[], input: Input, to: Git, toArgs: string[]): Promise<void> {
    const { child, ended } = start(["git", ...args], this.#options(input));
    try {
      await run(["git", ...toArgs], { ...to.#options(), input: child.stdout });
    } finally {
      child.stdout.destroy();
      await ended;
    }
  }

  #options(input?: Input): ProgramOptions {
    const { gitDir, workTree, index, objects, alternates = [], config, env: extra } = this.place;
    const env: Record<string, string> = { ...SEALED_ENV, ...extra, GIT_DIR: gitDir };
    if (workTree) env.GIT_WORK_TREE = workTree;
    if (index) env.GIT_INDEX_FILE = index;
    if (objects) env.GIT_OBJECT_DIRECTORY = objects;
    // Quoted, since a path may hold the colon that separates them.
    env.GIT_ALTERNATE_OBJECT_DIRECTORIES = alternates.map((dir) => `"${dir.replace(/["\\]/g, "\\$&")}"`).join(":");
    const settings = Object.entries({ ...config, ...SEALED_CONFIG });
    env.GIT_CONFIG_COUNT = String(settings.length);
    for (const [n, [key, value]] of settings.entries()) {
      env[`GIT_CONFIG_KEY_${n}`] = key;
      env[`GIT_CONFIG_VALUE_${n}`] = value;
    }
    return {
      env,
      cwd: workTree,
      timeoutMs: this.place.timeoutMs,
      input: typeof input === "string" ? bytesOf(input) : input,
      writesTo: [objects ?? gitDir, workTree ?? gitDir],
    };
  }
}
