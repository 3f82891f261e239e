import { type ModelConfig, nativeProtocols } from "../config/models.js";
import { EFFORTS } from "../config/reasoning-efforts.js";
import { supportsImageInput } from "./launch-helpers.js";

/** The families in Codex's own catalogue. It also finds them after a prefix such as `openai/`. */
const KNOWN_TO_CODEX = /^([\w-]+\/)?(gpt-(5\.[5-9]|[6-9]|daybreak)|codex-auto-review)/;

export function isKnownToCodex(name: string): boolean {
  return KNOWN_TO_CODEX.test(name);
}

/**
 * Codex has `apply_patch` only as a freeform tool. The gateway makes it a function when it translates, but of the
 * models that take Responses as it is, only GPT-5 and later are known to accept one.
 */
export function supportsApplyPatchTool(model: ModelConfig, name: string): boolean {
  return model.backend === "script" || !nativeProtocols(model).includes("responses") || /(^|\/)gpt-5/.test(name);
}

const PATCH = `*** Begin Patch
*** Update File: src/greet.py
@@ def greet(name):
-    print("Hi")
+    print("Hi", name)
*** Add File: notes.txt
+Every line of a new file starts with a plus sign.
*** Delete File: old.txt
*** End Patch`;

function instructions(hasPatchTool: boolean): string {
  const editing = hasPatchTool
    ? `call the tool apply_patch with a patch like this:\n\n${PATCH}`
    : `call exec_command with a command like this:\n\napply_patch <<'EOF'\n${PATCH}\nEOF`;
  return `You are a coding agent in a terminal. Work on the task with your tools until it is done, and then answer briefly.
A reply without a tool call ends your work.

Run commands with exec_command. Search with rg, and read a long file in parts, as with \`sed -n 1,200p FILE\`.
If a command is still running, wait for it with write_stdin.

To create, change or delete files, ${editing}

Paths are relative to the working folder. Under "Update File", each change starts with @@, which may name the enclosing
function. A line to remove starts with -, a line to add with +, and an unchanged line with a space. Give about three
unchanged lines around each change, exactly as they are in the file.`;
}

/**
 * A `model_catalog_json` for a model that Codex does not know. Without one, Codex sends 20 KB of instructions that
 * order the use of `apply_patch`, and does not offer that tool.
 */
export function codexCatalog(model: ModelConfig, name: string): string {
  const hasPatchTool = supportsApplyPatchTool(model, name);
  const entry = {
    slug: name,
    display_name: name,
    base_instructions: instructions(hasPatchTool),
    apply_patch_tool_type: hasPatchTool ? "freeform" : null,
    shell_type: "unified_exec",
    // What Codex assumes without a catalogue. `model_context_window` replaces it.
    context_window: 272_000,
    input_modalities: supportsImageInput(model) ? ["text", "image"] : ["text"],
    supported_reasoning_levels: EFFORTS.map((effort) => ({ effort, description: effort })),
    // Codex requires the rest.
    truncation_policy: { mode: "tokens", limit: 10_000 },
    visibility: "list",
    supported_in_api: true,
    priority: 0,
    support_verbosity: false,
    experimental_supported_tools: [],
  };
  return JSON.stringify({ models: [entry] });
}
