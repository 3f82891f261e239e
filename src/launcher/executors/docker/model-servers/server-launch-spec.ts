/** What differs between the containers of two kinds of model server. */
export interface ServerLaunchSpec {
  args: string[];
  /** The model's own `env` overrides these. */
  env: Record<string, string>;
  /** The host's files and folders, by where the container sees them. */
  readOnlyPaths: Record<string, string>;
  /** Whether it may fetch its weights. If not, it has no network unless the config gives it one. */
  downloads: boolean;
  shmBytes?: number;
}
