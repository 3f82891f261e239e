import { z } from "zod";
import { publicApi } from "../../contract/public/api.js";
import { NDJSON_MIME } from "../../contract/public/operation-types.js";
import { progressSchema } from "../../contract/public/results.js";
import { VERSION } from "../../util/package-root-and-version.js";

const errorSchema = z.object({
  error: z.string().describe("One sentence that says what to do."),
  code: z.string().describe("A stable name to branch on."),
  batch_task: z
    .object({ index: z.number(), reason: z.string() })
    .optional()
    .describe("The task for which a batch was refused, counting from 0."),
});

// `io: "input"` allows extra fields in answers, which a later release may add.
function content(type: string, schema: z.ZodType): object {
  const { $schema: _, ...described } = z.toJSONSchema(schema, { io: "input" });
  return { [type]: { schema: described } };
}

/** The socket API's description, made from the schemas that check its requests. */
export function openApiDocument(): object {
  const paths = Object.entries(publicApi).map(([name, { summary, request, response }]) => {
    const line = z.union([z.object({ progress: progressSchema }), z.object({ result: response }), errorSchema]);
    const responses = {
      200: {
        description: `The result. With \`Accept: ${NDJSON_MIME}\`, a call that waits sends progress lines first.`,
        content: { ...content("application/json", response), ...content(NDJSON_MIME, line) },
      },
      default: { description: "A refusal.", content: content("application/json", errorSchema) },
    };
    const requestBody = { required: true, content: content("application/json", request) };
    return [`/v1/${name}`, { post: { operationId: name, description: summary, requestBody, responses } }];
  });
  return { openapi: "3.1.0", info: { title: "agentbox", version: VERSION }, paths: Object.fromEntries(paths) };
}
