/** The part of the engine's `/info` that the launcher uses. */
export interface EngineInfo {
  SecurityOptions?: string[] | null;
  MemoryLimit?: boolean;
  PidsLimit?: boolean;
  CpuCfsQuota?: boolean;
  DefaultRuntime?: string;
  Runtimes?: Record<string, { path?: string; runtimeType?: string; runtimeArgs?: string[] | null }>;
  OperatingSystem?: string;
  DockerRootDir?: string;
  NCPU: number;
}

export function hasSecurityOption(info: EngineInfo, name: string): boolean {
  return Boolean(info.SecurityOptions?.some((option) => option.split(",")[0] === `name=${name}`));
}

/** The snap's engine reports the system of its own base, such as `Ubuntu Core 24`, whatever the host runs. */
export function isSnap({ OperatingSystem = "", DockerRootDir = "" }: EngineInfo): boolean {
  return OperatingSystem.startsWith("Ubuntu Core") || DockerRootDir.startsWith("/var/snap/");
}

export const SNAP_UNSUPPORTED_REASON =
  "it sees few of the host's folders, and its AppArmor profile lets no container start with no-new-privileges";

export function findMissingCgroupController(info: EngineInfo, limitsCpu: boolean): string | undefined {
  const controllers = { memory: info.MemoryLimit, pids: info.PidsLimit, cpu: info.CpuCfsQuota || !limitsCpu };
  return Object.entries(controllers).find(([, present]) => !present)?.[0];
}
