import { createHash, randomBytes, randomUUID } from "node:crypto";
import { dataDirLayout } from "../../dist/config/data-dir-layout.js";
import { callEndpoint } from "../../dist/rpc/client.js";

/** Opens a run as the server would, which must be stopped or it closes the run. Gives the options of a request. */
export async function openModelRun(stack, model, token_budget) {
  const layout = dataDirLayout(stack.dataDir);
  const [token, ref] = [randomUUID(), { invocation: randomUUID(), run: randomBytes(6).toString("hex") }];
  const token_sha256 = createHash("sha256").update(token).digest("hex");
  const gateway = { connection: { socketPath: layout.controlSocket("gateway") }, unreachable: () => "no gateway" };
  const grant = { ...ref, user: "owner", model, token_sha256, token_budget, expires_at: Date.now() + 600_000 };
  await callEndpoint(gateway, "open_run", grant);
  const options = { socketPath: layout.modelSocket(ref.run), method: "POST", headers: { "x-api-key": token } };
  return { options, close: () => callEndpoint(gateway, "close_run", ref) };
}
