import type { ModelConfig } from "../config/models.js";
import { SANDBOX_LAYOUT } from "../contract/internal/sandbox-paths.js";
import { contextWindowLimits } from "./context-window-limits.js";

const BYTES_PER_TOKEN = 4;
const MAX_FILES = 500;
const PATTERNS = [
  ...["AGENTS.override.md", "AGENTS.md", "AGENT.md", "CLAUDE.md"],
  ...[".claude/rules/**/*.md", ".grok/rules/*.md"],
];

const INTRODUCTION = `# The repository's instructions

Each file below applies to its own folder and all below it, and a deeper one outranks the others. A file under
.claude or .grok applies to the folder that holds those, or only to the paths that its front matter names.
Where one says @path, that file is part of it: read it.`;

/**
 * Shell that appends the repository's tracked instruction files to `target`, shallowest first, for a CLI that would
 * load only some of them, or only together with the repository's hooks. It runs in the sandbox, so a symlink reaches
 * nothing else. No compaction shortens them, so the top folder's files may fill half of the size at which the agent
 * compacts, and the others an eighth. A file that does not fit is named, so that the model reads it when it needs to.
 */
export function appendInstructionsScript(target: string, model: ModelConfig): string {
  const roomBytes = contextWindowLimits(model).compactAtTokens * BYTES_PER_TOKEN;
  const pathspecs = PATTERNS.map((pattern) => `':(glob)**/${pattern}'`).join(" ");
  return `(
PATH=/usr/bin:/bin:/usr/local/bin top=${Math.floor(roomBytes / 2)} scoped=${Math.floor(roomBytes / 8)} seen=
{ git -c core.quotePath=false ls-files -- ${pathspecs} || ls AGENTS.md CLAUDE.md; } |
  awk -F/ '{ depth[NR] = NF; path[NR] = $0; listed[$0] }
    END { for (n = 1; n <= NR; n++) {
      override = path[n]
      if (!(sub(/AGENTS.md$/, "AGENTS.override.md", override) && override in listed)) print depth[n] "/" path[n]
    } }' | sort -s -t/ -k1,1n | head -n ${MAX_FILES} |
  while IFS= read -r line; do
    file=./\${line#*/}
    [ -f "$file" ] && [ -s "$file" ] && printf '%s\\0' "$file"
  done | xargs -0r cksum |
  while read -r sum size file; do
    # CLAUDE.md is often a link to the AGENTS.md beside it, or a copy.
    this="$sum $size \${file%/*}"
    case $seen in *"<$this>"*) continue; esac
    [ -n "$seen" ] || printf '\\n%s\\n' "${INTRODUCTION}"
    seen="$seen<$this>"
    printf '\\n## %s\\n\\n' "${SANDBOX_LAYOUT.workspace}\${file#.}"
    case \${file%/*} in . | ./.claude) room=top;; *) room=scoped; esac
    if [ "$size" -le $(($room)) ]; then
      head -c "$size" "$file" && echo
      : $(($room -= size))
    else
      echo "It is not included here. Read it before you work on what it applies to."
    fi
  done
) >> ${target} 2>/dev/null`;
}
