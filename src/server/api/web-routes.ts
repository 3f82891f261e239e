import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { FastifyInstance, FastifyRequest } from "fastify";
import type { ApiCaller } from "../../client/operation-effects.js";
import { AgentboxError } from "../../contract/errors.js";
import { errnoCode } from "../../util/errors.js";
import { PACKAGE_ROOT } from "../../util/package-root-and-version.js";
import type { MetricsRenderer, MetricsSources } from "../prometheus-metrics.js";
import type { AuthGuard } from "./auth-guard.js";
import { openApiDocument } from "./openapi.js";

const FILES = {
  "/": ["index.html", "text/html"],
  "/dashboard/app.js": ["app.js", "text/javascript"],
  "/dashboard/app.css": ["app.css", "text/css"],
  "/dashboard/icon.svg": ["icon.svg", "image/svg+xml"],
  "/dashboard/licences.txt": ["licences.txt", "text/plain"],
} as const;

/**
 * The page renders all data as text. If markup ever gets through, this keeps it from running scripts or making
 * requests.
 */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

const HEADERS = {
  "content-security-policy": POLICY,
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-cache",
};

/** Adds the dashboard, the OpenAPI document and `/mcp`. `clientOf` gives a client that acts as the request's caller. */
export function addWebRoutes(app: FastifyInstance, clientOf: (request: FastifyRequest) => ApiCaller): void {
  // The dashboard's files hold no data, and a browser cannot send a token for them.
  for (const [url, [name, type]] of Object.entries(FILES)) {
    app.get(url, { config: { needsNoToken: true } }, async (_request, reply) => {
      const content = await readFile(join(PACKAGE_ROOT, "dist/dashboard", name)).catch((cause) => {
        const sentence = `The dashboard's ${name} cannot be read (${errnoCode(cause)}); build or install agentbox again.`;
        throw new AgentboxError("invalid_state", sentence, { cause });
      });
      return reply.headers(HEADERS).type(`${type}; charset=utf-8`).send(content);
    });
  }
  app.get("/v1/openapi.json", openApiDocument);
  // Loaded at its first use, since the SDK is large and many servers never need it.
  app.all("/mcp", async (request, reply) =>
    (await import("./mcp-route.js")).serveMcp(request, reply, clientOf(request)),
  );
}

/** Serves `GET /metrics`. It sums up every user's work, and so is for admins. */
export function addMetricsRoute(app: FastifyInstance, guard: AuthGuard, sources: MetricsSources): void {
  const startedAt = new Date();
  let loading: Promise<MetricsRenderer> | undefined;
  app.get("/metrics", async (request, reply) => {
    if (!guard.callerOf(request).admin) {
      throw new AgentboxError("forbidden", "Only an admin may read the metrics; use an admin's token.");
    }
    // Loaded at its first use, since many servers are never scraped.
    loading ??= import("../prometheus-metrics.js").then(({ createMetricsRenderer }) =>
      createMetricsRenderer(sources, startedAt),
    );
    const { type, text } = await (await loading)();
    return reply.type(type).send(text);
  });
}
