import { AsyncLocalStorage } from "node:async_hooks";
import type { FastifyInstance } from "fastify";
import { type DestinationStream, destination, type Logger, pino } from "pino";
import type { ServiceName } from "../config/data-dir-layout.js";
import { invocationIdSchema } from "../contract/identifiers.js";
import { errnoCode } from "../util/errors.js";
import { escapeControls } from "../util/escape-controls.js";

const REDACTED = "[redacted]";
/** Anything shorter is a placeholder, and would match innocent text. */
const MIN_SECRET_LENGTH = 8;
const MAX_CAUSES = 3;
/** Our own tokens, and the password in a URL. */
const SECRET_SHAPES = /\babx[-_][\w-]{32,}|(?<=:\/\/)[^\s/@"\\]+(?=@)/g;

const secrets = new Set<string>();
const currentInvocation = new AsyncLocalStorage<string | undefined>();

/** Keeps a value out of all that this process logs from now on. */
export function addSecretToRedact(secret: string): void {
  if (secret.length >= MIN_SECRET_LENGTH) secrets.add(JSON.stringify(secret).slice(1, -1));
}

function redactSecrets(line: string): string {
  let text = line;
  for (const secret of secrets) text = text.replaceAll(secret, REDACTED);
  return text.replace(SECRET_SHAPES, REDACTED);
}

/** Logs only these fields, since some libraries attach whole requests to their errors. */
function describeError(error: unknown, depth = 0): unknown {
  if (error === undefined) return undefined;
  if (!(error instanceof Error)) return String(error);
  const cause = depth < MAX_CAUSES ? describeError(error.cause, depth + 1) : undefined;
  return { type: error.name, message: error.message, code: errnoCode(error), stack: error.stack, cause };
}

/** stderr, since stdout belongs to results. A log that cannot be written must not end the process. */
function stderr(): DestinationStream {
  return destination({ dest: 2, sync: true, maxLength: 1 << 20 }).on("error", () => {});
}

export function createLogger(name: ServiceName, stream = stderr()): Logger {
  return pino(
    {
      name,
      base: { pid: process.pid },
      level: process.env.AGENTBOX_LOG_LEVEL ?? "info",
      mixin: () => ({ invocation: currentInvocation.getStore() }),
      serializers: { err: describeError },
    },
    // JSON leaves C1 controls and direction marks as they are, and a log is read on a terminal.
    { write: (line: string): void => stream.write(escapeControls(redactSecrets(line))) },
  );
}

/** Adds the invocation that a caller names in the query to all that is logged on behalf of its call. */
export function tagLogsWithInvocation(app: FastifyInstance): FastifyInstance {
  // Until then, Node runs a hook for every promise of the process.
  app.addHook("onClose", async () => currentInvocation.disable());
  return app.addHook("preHandler", (request, _reply, done) => {
    const { data: id } = invocationIdSchema.safeParse((request.query as { invocation?: unknown }).invocation);
    currentInvocation.run(id, done);
  });
}
