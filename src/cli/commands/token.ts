import { existsSync, statSync } from "node:fs";
import type { Command } from "commander";
import { type DataDirLayout, dataDirLayout } from "../../config/data-dir-layout.js";
import { loadConfig } from "../../config/load.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import { callerForToken, newTokenGrant } from "../../server/access/caller.js";
import { formatExpiry, hasExpired, parseExpiry } from "../../server/access/token-expiry.js";
import { ApiTokens } from "../../server/access/tokens.js";
import { hasErrnoCode } from "../../util/errors.js";
import { ensureDir } from "../../util/files.js";
import { type CommandDefinition, printResult, readGlobalFlags } from "../command-helpers.js";
import { printToStderr } from "../output.js";
import { renderTable } from "../render/table.js";

/** Root switches to the service's user, since the server could not read files that root wrote. */
function switchToServiceUser(layout: DataDirLayout): void {
  const folder = [layout.privateDir("server"), layout.dataDir].find((path) => existsSync(path));
  if (!folder || process.getuid?.() !== 0) return;
  const { uid, gid } = statSync(folder);
  if (uid === 0) return;
  process.setgid?.(gid);
  process.setuid?.(uid);
}

function withTokens<T>(command: Command, use: (tokens: ApiTokens, config: Config) => T): T {
  const config = loadConfig(readGlobalFlags(command).config);
  const layout = dataDirLayout(config.data_dir);
  try {
    switchToServiceUser(layout);
    return use(new ApiTokens(layout), config);
  } catch (cause) {
    if (!hasErrnoCode(cause, "EACCES", "EPERM", "EROFS")) throw cause;
    const sentence = `The tokens in ${layout.dataDir} cannot be accessed by this user; run this as root, or as the user who runs agentbox.`;
    throw new AgentboxError("forbidden", sentence, { cause });
  }
}

const defineCreate: CommandDefinition = (command) => {
  command
    .argument("[user]", "A name under `users` in the config; leave it out if the config has none")
    .option("--admin", "Create an admin token, which can manage all users' tasks and the service; the user is optional")
    .option("--label <text>", "A note on what the token is for, shown by `token list`")
    .option("--expires <when>", "A duration such as 30d, or its last day in UTC such as 2030-06-30 (default: never)")
    .action((user, { admin = false, label, expires }) => {
      const expires_at = expires === undefined ? undefined : parseExpiry(expires, Date.now());
      const made = withTokens(command, (tokens, config) => {
        const grant = newTokenGrant(config, user, admin);
        if (!existsSync(config.data_dir)) ensureDir(config.data_dir, 0o711);
        return tokens.create({ ...grant, expires_at, label: label?.replace(/\p{C}+/gu, " ").slice(0, 200) });
      });
      printToStderr(`This is token ${made.id}. Only its hash is stored, so it cannot be shown again.`);
      if (expires_at) printToStderr(`It expires on ${formatExpiry(expires_at)}.`);
      printResult(command, made, made.token);
    });
};

const defineList: CommandDefinition = (command) => {
  command.action(() => {
    const now = Date.now();
    const tokens = withTokens(command, (stored, config) =>
      stored.list().map((token) => {
        const caller = callerForToken(config, token);
        const valid = caller !== undefined && !hasExpired(token, now);
        return { ...token, admin: caller?.admin ?? token.admin, valid };
      }),
    );
    const rows = tokens.map((token) => {
      const { id, user = "-", admin, valid, created_at, expires_at, label = "" } = token;
      const expiry = expires_at ? `${hasExpired(token, now) ? "expired" : "expires"} ${formatExpiry(expires_at)}` : "";
      const rights = admin ? "admin" : "user";
      return [id, user, valid ? rights : "void", created_at.slice(0, 10), label, expiry];
    });
    printResult(command, { tokens }, renderTable(rows) || "There are no tokens.");
  });
};

const defineRevoke: CommandDefinition = (command) => {
  command.argument("<id>", "An id from `token list`, or the token itself").action((given) => {
    const id = withTokens(command, (tokens) => tokens.revoke(given));
    printResult(command, { revoked: id }, `Token ${id} is revoked.`);
  });
};

const SUBCOMMANDS = { create: defineCreate, list: defineList, revoke: defineRevoke };

export default function defineTokenCommand(command: Command, argv: string[]): void {
  SUBCOMMANDS[command.name() as keyof typeof SUBCOMMANDS](command, argv);
}
