import { rm } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import type { DataDirLayout } from "../../../config/data-dir-layout.js";
import type { Config } from "../../../config/schema.js";
import { VOLUME_PATHS } from "../../../helper/pod/pod-paths.js";
import { readJsonIfExists, writeFileDurably } from "../../../util/files.js";
import type { SavedEnvironmentInfo } from "../../executor-interfaces.js";
import { listHexNames } from "../../repositories/object-store.js";
import { downloadArchive, environmentFile, environmentsDir } from "./environment-and-session-archives.js";
import type { RunRecords } from "./run-records.js";
import type { RunVolumes } from "./run-volumes.js";

interface Parts {
  config: Config;
  layout: DataDirLayout;
  records: RunRecords;
  volumes: RunVolumes;
}

const savedSchema = z.object({
  bytes: z.number(),
  generated: z.boolean(),
  compiled: z.boolean(),
  venv: z.string().optional(),
});

/** Copies what a set-up left from its volume into `data_dir`, and gives the volume up. */
export async function saveEnvironment(
  { config, layout, records, volumes }: Parts,
  run: string,
  project: { commit: string; folders: string[] } | undefined,
): Promise<SavedEnvironmentInfo> {
  const infoFile = environmentFile(layout, run, "saved.json");
  const save = (): Promise<SavedEnvironmentInfo> => {
    const { prefix = VOLUME_PATHS.toolchains } = records.require(run).launch ?? {};
    const parts = project
      ? ([
          ["home.tar", VOLUME_PATHS.home],
          ["run.tar", VOLUME_PATHS.run],
        ] as const)
      : ([["prefix.tar", prefix]] as const);
    const request = {
      dirs: parts.map(([, dir]) => dir),
      project: project && { ...project, runDir: VOLUME_PATHS.run, home: VOLUME_PATHS.home },
    };
    return volumes.use(run, async (commands) => {
      const info = await commands.step("save-environment", request, savedSchema);
      for (const [name, dir] of parts) {
        await downloadArchive(commands, dir, environmentFile(layout, run, name), {
          maxBytes: config.kubernetes.volume_size,
          sparse: true,
        });
      }
      writeFileDurably(infoFile, JSON.stringify(info));
      return info;
    });
  };
  const info = readJsonIfExists<SavedEnvironmentInfo>(infoFile) ?? (await save());
  await volumes.remove(run);
  return info;
}

export function listEnvironments(layout: DataDirLayout): string[] {
  return listHexNames(environmentsDir(layout));
}

export function removeEnvironment(layout: DataDirLayout, id: string): Promise<void> {
  return rm(join(environmentsDir(layout), id), { recursive: true, force: true });
}
