import { join } from "node:path";
import type { UploadHeader } from "../../contract/public/upload-api.js";
import { readJsonIfExists, writeFileDurably } from "../../util/files.js";
import { latin1ToBuffer } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import { formatPackedRef, isValidRefName } from "../git/packed-refs.js";
import { readObjectInfo } from "../git/plumbing-commands.js";
import { AGENT_BRANCH_REF_PATTERN } from "../repository/snapshot-refs.js";

type ClientRefs = Pick<UploadHeader, "tags" | "branches">;

/**
 * Replaces the client's tags and branches, which are all in `packed-refs`, in one write. Agents' branches are loose,
 * so they stay. The client's lists are kept whole, since a ref's object may come with a later upload. The `recent`
 * commits get refs too, so that a delivery's walk of the history ends at them.
 */
export async function writeClientRefs(mirror: Git, { tags, branches }: ClientRefs, recent: string[]): Promise<void> {
  const { gitDir } = mirror.options;
  const file = join(gitDir, "client-refs.json");
  const earlier = readJsonIfExists<ClientRefs>(file);
  const lists = { tags: tags ?? earlier?.tags, branches: branches ?? earlier?.branches };
  const named = Object.entries({ ...lists.tags, ...lists.branches })
    .map(([name, id]) => ({ name: Buffer.from(name).toString("latin1"), id }))
    .filter(({ name }) => isValidRefName(name) && !AGENT_BRANCH_REF_PATTERN.test(name));
  const refs = [...named, ...[...new Set(recent)].map((id) => ({ name: `refs/uploads/${id}`, id }))];
  const found = await readObjectInfo(mirror, [...new Set(refs.map(({ id }) => id))]);
  const types = new Map(found.map(({ id, type }) => [id, type]));
  const usable = refs.filter(({ name, id }) =>
    name.startsWith("refs/tags/") ? types.has(id) : types.get(id) === "commit",
  );
  if (tags || branches) writeFileDurably(file, JSON.stringify(lists), 0o644);
  writeFileDurably(join(gitDir, "packed-refs"), latin1ToBuffer(usable.map(formatPackedRef).join("")), 0o644);
}
