/** A tag or branch. Its name is bytes, one latin1 character each. */
export interface GitRef {
  name: string;
  id: string;
  /** The commit, where `id` is an annotated tag. */
  peeled?: string | undefined;
}

/** The tags and branches that a workspace is given. */
export interface PackedRefs {
  /** As lines of a `packed-refs` file. */
  packed: string;
  /** How many digits the user's git shortens an id to, which shows in `git describe`. */
  abbrev?: number | undefined;
}

export const EMPTY_PACKED_REFS: PackedRefs = { packed: "" };

const NAME = /^refs\/(heads|tags|remotes)\/[!-~\x80-\xff]{1,1000}$/;
/** The rules of `git check-ref-format`. One bad name would make git refuse the whole file. */
const FORBIDDEN = /[~^:?*[\\]|\.\.|@\{|\/[./]|\.lock(\/|$)|[./]$/;

export function isValidRefName(name: string): boolean {
  return NAME.test(name) && !FORBIDDEN.test(name);
}

export function formatPackedRef({ name, id, peeled }: GitRef): string {
  return `${id} ${name}\n${peeled ? `^${peeled}\n` : ""}`;
}

/** The header saves git from reading each tag's object. It leaves out `sorted`, so git sorts the lines itself. */
export function formatPackedRefsFile(lines: string): string {
  return `# pack-refs with: peeled fully-peeled \n${lines}`;
}
