import type { Define } from "./command.js";

interface Entry {
  summary: string;
  load(): Promise<{ define: Define }>;
}

export const GROUPS: Record<string, string> = {
  dispatch: "Follow tasks from a script; prints one JSON object",
  images: "Manage the sandbox images",
};

/** Every command by its words. Only the one that was typed is loaded, since start-up time matters. */
export const COMMANDS: Record<string, Entry> = {
  up: { summary: "Run the server, the launcher and the gateway", load: () => import("./commands/up.js") },
  down: { summary: "Stop what `up` started; running agents work on", load: () => import("./commands/down.js") },
  "images build": { summary: "Build the images that are missing", load: () => import("./commands/images.js") },
  serve: { summary: "Run one of the three processes in the foreground", load: () => import("./commands/serve.js") },
};
