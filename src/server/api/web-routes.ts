import type { FastifyInstance, FastifyRequest } from "fastify";
import type { ApiCaller } from "../../client/operations.js";
import { addDashboardRoutes } from "./dashboard-routes.js";
import { openApiDocument } from "./openapi.js";

/** Adds the dashboard, the OpenAPI document and `/mcp`. `clientOf` gives a client that acts as the request's caller. */
export function addWebRoutes(app: FastifyInstance, clientOf: (request: FastifyRequest) => ApiCaller): void {
  addDashboardRoutes(app);
  app.get("/v1/openapi.json", openApiDocument);
  // Loaded at its first use, since the SDK is large and many servers never need it.
  app.all("/mcp", async (request, reply) =>
    (await import("./mcp-route.js")).serveMcp(request, reply, clientOf(request)),
  );
}
