import { existsSync, renameSync, statSync, utimesSync } from "node:fs";
import { readdir, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { AgentboxError } from "../../contract/errors.js";
import { MIRROR_UID } from "../../contract/identifiers.js";
import { type MirrorRef, mirrorGitDir, mirrorIdSchema } from "../../contract/internal/mirror-api.js";
import { type MirrorContents, mirrorContentsSchema } from "../../contract/public/upload-api.js";
import { readdirIfPresent } from "../../helper/fs-and-paths.js";
import { type DiskSettings, spareBytes } from "../../service/free-space.js";
import { sha256OfJson } from "../../util/digest.js";
import { ensureDir, readJsonIfExists, writeFileDurably } from "../../util/files.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import { formatBytes } from "../../util/units.js";
import type {
  GitStepRunner,
  LauncherRequest,
  LauncherResponse,
  MirrorOperations,
  RepositoryAccess,
} from "./git-operation-interfaces.js";
import { MirrorAnswerCache, resolvedRepoSchema } from "./mirror-answer-cache.js";

/** More than a whole batch delivers, so that the commit which it began from is still listed. */
const REMEMBERED_COMMITS = 250;
const REMEMBERED_SUBMODULE_COMMITS = 1000;
const MAX_PACKS = 16;
const MAX_LOOSE_OBJECTS = 2000;
const TRANSFER = "/.agentbox/transfer";
const ASK_AN_ADMIN = "ask an admin to raise the limit";
const REMOVED = "removed";
const EMPTY: MirrorContents = { commits: [], submodule_commits: [], shallow: [] };

const receivedSchema = mirrorContentsSchema
  .pick({ shallow: true, trees: true })
  .extend({ resolved: resolvedRepoSchema.optional().catch(undefined) });

/** What a step that writes to a mirror is given. */
export interface WritableMirror extends RepositoryAccess {
  subject: string;
  /** The bare repository, as the step sees it. The first step makes it, with `openMirror`. */
  gitDir: string;
  /** How much the step may add, within `limits.mirror` and `limits.free_space`. */
  roomBytes: number;
  /** The error for a step that needs more than that. */
  noRoom: { code: "too_large" | "disk_full"; message: string };
}

function newestFirst(added: string[], earlier: string[], limit: number): string[] {
  return [...new Set([...added, ...earlier])].slice(0, limit);
}

/**
 * The users' mirrors. A mirror's path comes from its user and id alone, and a step is given only that folder. The
 * launcher lists a mirror's files but opens none. No object is ever dropped, so what a client was told stays true.
 */
export class MirrorStore implements MirrorOperations {
  readonly answers = new MirrorAnswerCache();
  readonly #settings: DiskSettings;
  readonly #steps: GitStepRunner;
  readonly #root: string;
  readonly #mutex = new KeyedMutex();

  constructor(settings: DiskSettings, steps: GitStepRunner) {
    this.#settings = settings;
    this.#steps = steps;
    this.#root = join(settings.layout.privateDir("launcher"), "mirrors");
  }

  /** For a step that only reads. */
  share(ref: MirrorRef): RepositoryAccess {
    if (!existsSync(this.#gitDir(ref))) {
      const sentence = "The host has no mirror of this repository, or gc has removed it; upload the commits again.";
      throw new AgentboxError("repository_refused", sentence);
    }
    this.#markUsed(ref);
    return this.#access(ref, false);
  }

  /** Runs a step with the mirror writable, one at a time. The step must keep to `roomBytes`. `advice` is for a full mirror. */
  write<T>(ref: MirrorRef, step: (mirror: WritableMirror) => Promise<T>, advice = ASK_AN_ADMIN): Promise<T> {
    return this.#lock(ref, async () => {
      // The step's uid makes the repository in it. Its parents keep everyone else out.
      ensureDir(dirname(this.#gitDir(ref)), 0o777);
      this.#markUsed(ref);
      return step(await this.#writable(ref, advice));
    });
  }

  /** Runs a step that changes a task's branch. A full mirror does not stop it, since the work would be lost. */
  changeBranch<T>(ref: MirrorRef, step: (access: RepositoryAccess) => Promise<T>, delivered?: string): Promise<T> {
    return this.#lock(ref, async () => {
      this.share(ref);
      const result = await step(this.#access(ref, true));
      if (delivered) this.#record(ref, { commits: [delivered] });
      return result;
    });
  }

  async read(ref: MirrorRef): LauncherResponse<"read_mirror"> {
    if (existsSync(this.#dir(ref))) this.#markUsed(ref);
    return this.#contents(ref);
  }

  receive({ transfer, header, ...ref }: LauncherRequest<"receive_pack">): LauncherResponse<"receive_pack"> {
    const { config, layout } = this.#settings;
    const source = layout.transferFile(transfer);
    const receive = async ({
      subject,
      as,
      roots,
      folders,
      gitDir,
      roomBytes,
      noRoom,
    }: WritableMirror): LauncherResponse<"receive_pack"> => {
      if (statSync(source).size > roomBytes) throw new AgentboxError(noRoom.code, noRoom.message);
      const limits = { roomBytes, noRoom, uploadBytes: config.limits.upload, mirrorBytes: config.limits.mirror };
      // A client lists its HEAD first. The names come with the task.
      const head = { commit: header.commits[0] as string, branch: "" };
      const resolve = {
        roots,
        path: gitDir,
        ref: "HEAD",
        mirror: { id: ref.id, source: "upload" as const, name: "", head },
      };
      const { shallow, trees, resolved } = await this.#steps.run("receive-pack", {
        subject,
        as,
        folders: [...folders, { source, target: TRANSFER }],
        request: { gitDir, pack: TRANSFER, header, known: this.#contents(ref).commits, limits, resolve },
        result: receivedSchema,
      });
      const commits = { [header.submodule === undefined ? "commits" : "submodule_commits"]: header.commits };
      this.#record(ref, {
        ...commits,
        shallow,
        ...(trees && { trees }),
        ...((header.tags ?? header.tags_digest) && { tags_digest: header.tags_digest }),
      });
      if (resolved) this.answers.putHead(ref, resolved);
      return { mirror_bytes: await this.#measure(ref) };
    };
    return this.write(ref, receive, `use a shallow clone, or ${ASK_AN_ADMIN}`);
  }

  async send({ transfer, commits, have, ...ref }: LauncherRequest<"send_pack">): LauncherResponse<"send_pack"> {
    const { as, folders } = this.share(ref);
    const file = { source: this.#settings.layout.transferFile(transfer), target: TRANSFER, writable: true };
    const pack = this.answers.takePack(ref, commits, have);
    // The server makes the file, and has removed it if the caller is gone.
    if (pack) return writeFile(file.source, pack, { flag: "r+" }).then(() => ({}));
    const maxBytes = spareBytes(this.#settings);
    const request = { gitDir: mirrorGitDir(ref.user, ref.id), pack: TRANSFER, commits, have, maxBytes };
    return this.#steps.run("send-pack", { as, folders: [...folders, file], request, result: z.object({}) });
  }

  async list(): LauncherResponse<"list_mirrors"> {
    const mirrors = [];
    for (const user of readdirIfPresent(this.#root)) {
      for (const id of readdirIfPresent(join(this.#root, user))) {
        if (!mirrorIdSchema.safeParse(id).success) continue;
        mirrors.push({ user, id, used_at: this.#usedAt({ user, id }), bytes: await this.#measure({ user, id }) });
      }
    }
    return { mirrors };
  }

  remove({ unused_since, ...ref }: LauncherRequest<"remove_mirror">): LauncherResponse<"remove_mirror"> {
    return this.#lock(ref, async () => {
      const dir = this.#dir(ref);
      if (!existsSync(dir) || this.#usedAt(ref) > unused_since) return { removed: false };
      // After a crash, a client finds the whole mirror or none of it, and the next pass removes the rest.
      const removed = join(dir, REMOVED);
      await this.#steps.removeFolders(this.#subject(ref), [removed]);
      writeFileDurably(join(dir, "contents.json"), JSON.stringify(EMPTY));
      if (existsSync(dirname(this.#gitDir(ref)))) renameSync(dirname(this.#gitDir(ref)), removed);
      await this.#steps.removeFolders(this.#subject(ref), [dir]);
      return { removed: true };
    });
  }

  repack(ref: MirrorRef): LauncherResponse<"repack_mirror"> {
    return this.#lock(ref, async () => {
      const objects = join(this.#gitDir(ref), "objects");
      const packs = readdirIfPresent(join(objects, "pack")).filter((name) => name.endsWith(".pack")).length;
      // As in git gc, one of the 256 folders stands for all.
      const loose = 256 * readdirIfPresent(join(objects, "17")).length;
      const isTidy = packs <= MAX_PACKS && loose <= MAX_LOOSE_OBJECTS;
      if (isTidy || spareBytes(this.#settings) < (await this.#measure(ref))) return {};
      const { subject, as, folders, gitDir } = await this.#writable(ref);
      return this.#steps.run("repack", { subject, as, folders, request: { gitDir }, result: z.object({}) });
    });
  }

  #dir({ user, id }: MirrorRef): string {
    return join(this.#root, user, id);
  }

  #gitDir(ref: MirrorRef): string {
    return join(this.#dir(ref), "shared", "repository.git");
  }

  #subject({ user, id }: MirrorRef): string {
    return `mirror-${sha256OfJson(user, id).slice(0, 16)}`;
  }

  #lock<T>(ref: MirrorRef, task: () => Promise<T>): Promise<T> {
    return this.#mutex.run(this.#dir(ref), () => {
      this.answers.forgetHead(ref);
      return task();
    });
  }

  #access(ref: MirrorRef, writable: boolean): RepositoryAccess {
    const target = dirname(mirrorGitDir(ref.user, ref.id));
    return {
      as: { uid: MIRROR_UID, gid: MIRROR_UID },
      roots: [{ path: target, real: target }],
      folders: [{ source: dirname(this.#gitDir(ref)), target, writable }],
    };
  }

  async #writable(ref: MirrorRef, advice = ASK_AN_ADMIN): Promise<WritableMirror> {
    const limit = this.#settings.config.limits.mirror;
    const [inMirror, onDisk] = [Math.max(0, limit - (await this.#measure(ref))), spareBytes(this.#settings)];
    const noRoom: WritableMirror["noRoom"] =
      inMirror <= onDisk
        ? {
            code: "too_large",
            message: `The repository's mirror would be over limits.mirror (${formatBytes(limit)}); ${advice}.`,
          }
        : {
            code: "disk_full",
            message: "The commits would take the disk that holds data_dir below limits.free_space; free some space.",
          };
    const gitDir = mirrorGitDir(ref.user, ref.id);
    const roomBytes = Math.min(inMirror, onDisk);
    return { ...this.#access(ref, true), subject: this.#subject(ref), gitDir, roomBytes, noRoom };
  }

  async #measure(ref: MirrorRef): Promise<number> {
    const dir = this.#gitDir(ref);
    if (!existsSync(dir)) return 0;
    const sizeOf = async (name: string): Promise<number> => {
      // A step may remove a file meanwhile.
      const stats = await stat(join(dir, name)).catch(() => undefined);
      return stats?.isFile() ? stats.size : 0;
    };
    const sizes = await Promise.all((await readdir(dir, { recursive: true })).map(sizeOf));
    return sizes.reduce((sum, size) => sum + size, 0);
  }

  #markUsed(ref: MirrorRef): void {
    utimesSync(this.#dir(ref), new Date(), new Date());
  }

  #usedAt(ref: MirrorRef): number {
    return Math.floor(statSync(this.#dir(ref), { throwIfNoEntry: false })?.mtimeMs ?? 0);
  }

  #contents(ref: MirrorRef): MirrorContents {
    return readJsonIfExists(join(this.#dir(ref), "contents.json")) ?? EMPTY;
  }

  /** It is written after the step, so a crash leaves it saying less than the mirror has, never more. */
  #record(ref: MirrorRef, added: Partial<MirrorContents>): void {
    const before = this.#contents(ref);
    const commits = newestFirst(added.commits ?? [], before.commits, REMEMBERED_COMMITS);
    const ofSubmodules = newestFirst(
      added.submodule_commits ?? [],
      before.submodule_commits,
      REMEMBERED_SUBMODULE_COMMITS,
    );
    const contents = { ...before, ...added, commits, submodule_commits: ofSubmodules };
    writeFileDurably(join(this.#dir(ref), "contents.json"), JSON.stringify(contents));
  }
}
