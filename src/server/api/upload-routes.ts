import { createReadStream, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { AgentboxError } from "../../contract/errors.js";
import { USERLESS_ADMIN_NAME } from "../../contract/identifiers.js";
import { uploadMirrorId } from "../../contract/internal/mirror-api.js";
import {
  DOWNLOAD_ROUTE,
  type DownloadHeader,
  downloadRequestSchema,
  PACK_MIME,
  UPLOAD_ROUTE,
  type UploadResult,
  uploadApi,
} from "../../contract/public/upload-api.js";
import { parseRequest } from "../../contract/validate.js";
import type { ServiceContext } from "../../service/start-service.js";
import { listBranchQueries, recordClientBranchReport } from "../branches/uploaded-branches.js";
import type { SpaceReclaimer } from "../lifecycle/space-reclaimer.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Store } from "../store/store.js";
import { throwInvalidRequest } from "../tasks/invalid-request.js";
import { findOwnTask, listMirroredTasks, listTaskBranches, recordFetched } from "../transfers/mirrored-work.js";
import { spoolUpload } from "../transfers/spool-upload.js";
import { TransferFiles } from "../transfers/transfer-files.js";
import type { AuthGuard } from "./auth-guard.js";

export interface UploadDeps extends ServiceContext {
  store: Store;
  launcher: LauncherClient;
  disk: SpaceReclaimer;
  delegationLog: DelegationLogWriter;
  results: ResultDeps;
}

function signalOnClose(reply: FastifyReply): AbortSignal {
  const closed = new AbortController();
  if (reply.raw.destroyed) closed.abort();
  reply.raw.on("close", () => closed.abort());
  return closed.signal;
}

/** Adds the routes by which a client sends commits to its user's mirrors and gets branches back. */
export function addUploadRoutes(app: FastifyInstance, guard: AuthGuard, deps: UploadDeps): void {
  const { config, layout, store, launcher } = deps;
  const transfers = new TransferFiles(deps);

  function userOf(request: FastifyRequest): string {
    const { user } = guard.callerOf(request);
    if (user !== USERLESS_ADMIN_NAME) return user;
    const sentence =
      "This admin token does not belong to a user, so it has no mirrors; use a token from `agentbox token create USER`.";
    throw new AgentboxError("forbidden", sentence);
  }

  async function upload(request: FastifyRequest, reply: FastifyReply): Promise<UploadResult> {
    const user = userOf(request);
    await deps.disk.reclaim();
    return transfers.use(user, signalOnClose(reply), async (transfer) => {
      const { header, bytes } = await spoolUpload(deps, request.raw, layout.transferFile(transfer));
      const id = uploadMirrorId(header.repository);
      return { bytes, ...(await launcher("receive_pack", { user, id, transfer, header })) };
    });
  }

  async function download(request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const user = userOf(request);
    const { handle, have } = parseRequest(downloadRequestSchema, request.body ?? {});
    const conversation = findOwnTask(store, user, handle);
    const { mirror, work_tree } = conversation.repository;
    if (!mirror) throwInvalidRequest(`${handle} works on the host's ${work_tree}, and its branch is there.`);
    const branches = listTaskBranches(store, conversation);
    await transfers.use(user, signalOnClose(reply), async (transfer) => {
      const commits = branches.map(({ commit }) => commit);
      if (commits.length > 0) await launcher("send_pack", { user, id: mirror.id, transfer, commits, have });
      const path = layout.transferFile(transfer);
      const header: DownloadHeader = { branches, bytes: statSync(path).size };
      const line = `${JSON.stringify(header)}\n`;
      const length = Buffer.byteLength(line) + header.bytes;
      reply.hijack().raw.writeHead(200, { "content-type": PACK_MIME, "content-length": length }).write(line);
      // The length tells the client if this is cut short.
      const signal = AbortSignal.timeout(config.limits.upload_timeout);
      await pipeline(createReadStream(path), reply.raw, { signal }).catch(() => {});
    });
  }

  app.post("/v1/mirror_state", async (request) => {
    const { repository } = parseRequest(uploadApi.mirror_state.request, request.body ?? {});
    const contents = await launcher("read_mirror", { user: userOf(request), id: uploadMirrorId(repository) });
    return { ...contents, max_upload_bytes: config.limits.upload, max_file_bytes: config.limits.collected_file };
  });
  app.post("/v1/list_mirrored_tasks", async (request) => {
    const wanted = parseRequest(uploadApi.list_mirrored_tasks.request, request.body ?? {});
    return { tasks: listMirroredTasks(store, userOf(request), wanted) };
  });
  app.post("/v1/confirm_fetch", async (request) => {
    const { handle, branches } = parseRequest(uploadApi.confirm_fetch.request, request.body ?? {});
    recordFetched(store, findOwnTask(store, userOf(request), handle).handle, branches);
    return {};
  });
  app.post("/v1/list_branch_queries", async (request) => {
    const { ids } = parseRequest(uploadApi.list_branch_queries.request, request.body ?? {});
    return { checkouts: listBranchQueries(store, userOf(request), ids) };
  });
  app.post("/v1/report_branches", async (request) => {
    const { branches } = parseRequest(uploadApi.report_branches.request, request.body ?? {});
    return { branches: recordClientBranchReport(deps, deps.results, userOf(request), branches) };
  });
  app.post(`/v1/${DOWNLOAD_ROUTE}`, download);
  // In this scope no body is parsed, so the handler reads it as it comes.
  app.register(async (scope) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser("*", (_request, _body, done) => done(null));
    scope.post(`/v1/${UPLOAD_ROUTE}`, upload);
  });
}
