import { SANDBOX } from "../../../../contract/internal/sandbox-paths.js";
import { SANDBOX_UID } from "../../../../contract/names.js";
import { MIB } from "../../../../util/units.js";
import type { ContainerSpec, Mount } from "../engine/engine.js";
import { containerName, roleLabels } from "../engine/names-and-labels.js";

/** The sandbox image's tools, read-only, for an image that lacks them. */
export function toolsMount(dataDir: string, sandboxImage: string): Mount {
  return {
    type: "volume",
    source: containerName(dataDir, `tools-${sandboxImage.split(":")[1]}`),
    target: SANDBOX.tools,
  };
}

/** A container that never runs: creating it is what makes the engine fill the volume. */
export function toolsFillerSpec(dataDir: string, sandboxImage: string): ContainerSpec {
  return {
    name: containerName(dataDir, "tools"),
    labels: roleLabels(dataDir, "tools"),
    image: sandboxImage,
    argv: ["true"],
    env: {},
    workingDir: "/",
    uid: SANDBOX_UID,
    gid: SANDBOX_UID,
    capabilities: [],
    mounts: [{ ...toolsMount(dataDir, sandboxImage), writable: true }],
    tmpfs: [],
    memoryBytes: 64 * MIB,
    pids: 8,
  };
}
