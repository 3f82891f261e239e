import { z } from "zod";
import { configEntryNameSchema } from "../contract/identifiers.js";
import { SANDBOX_LAYOUT } from "../contract/internal/sandbox-paths.js";
import { ENV_NAME_PATTERN, envNameProblem } from "../contract/public/task-env.js";
import { imageSchema } from "./image-schema.js";
import { byteSizeSchema, descriptionSchema, durationMsSchema } from "./value-schemas.js";
import { withTextKind } from "./yaml/expected-value.js";

/** A service that needs no more in the config than its name. */
interface ServicePreset {
  packages: string[];
  run: string[];
  command: string;
  port: number;
  ready: string;
  provides: Record<string, string>;
}

const PG_BIN = "/opt/postgres/bin";
const PG_TEMPLATE = "/opt/postgres/template";
const AS_SANDBOX_USER = "setpriv --reuid=agent --regid=agent --clear-groups";

/** The data lives only as long as the run, so nothing is synced, and the log of writes is kept small. */
const PG_SETTINGS = [
  ...["fsync=off", "synchronous_commit=off", "full_page_writes=off", "min_wal_size=32MB", "max_wal_size=256MB"],
  ...["listen_addresses=localhost", "unix_socket_directories=/tmp", "max_connections=300"],
];

const postgres: ServicePreset = {
  packages: ["postgresql"],
  // The cluster is made once, in the image, since initdb takes many times as long as a copy.
  run: [
    `rm -rf /var/lib/postgresql/* /etc/postgresql/*
install -d -o agent -g agent ${PG_TEMPLATE}
ln -s /usr/lib/postgresql/*/bin ${PG_BIN}
${AS_SANDBOX_USER} ${PG_BIN}/initdb -D ${PG_TEMPLATE} --username=postgres --auth=trust --locale=en_US.UTF-8 \
  --no-sync --no-instructions ${PG_SETTINGS.map((setting) => `--set ${setting}`).join(" ")}
printf '%s\\n' 'CREATE DATABASE test' 'CREATE ROLE agent SUPERUSER LOGIN' |
  ${AS_SANDBOX_USER} ${PG_BIN}/postgres --single -D ${PG_TEMPLATE} -c exit_on_error=on postgres`,
  ],
  command: `cp -a ${PG_TEMPLATE} /tmp/data && exec ${PG_BIN}/postgres -D /tmp/data`,
  port: 5432,
  // The port is open before the server takes queries.
  ready: `${PG_BIN}/pg_isready --host=127.0.0.1 --username=postgres`,
  provides: {
    // SQLAlchemy refuses the shorter scheme, postgres://.
    DATABASE_URL: "postgresql://postgres:postgres@127.0.0.1:5432/test",
    PGHOST: "127.0.0.1",
    PGPORT: "5432",
    PGUSER: "postgres",
    PGPASSWORD: "postgres",
    PGDATABASE: "test",
    // Go's lib/pq demands TLS unless it is told otherwise.
    PGSSLMODE: "disable",
  },
};

const redis: ServicePreset = {
  packages: ["redis-server"],
  run: [],
  command: "exec redis-server --dir /tmp --save '' --bind 127.0.0.1 -::1 --enable-debug-command yes",
  port: 6379,
  ready: "redis-cli -e ping",
  provides: { REDIS_URL: "redis://127.0.0.1:6379" },
};

const SERVICE_PRESETS: Record<string, ServicePreset> = { postgres, redis };

const MAX_READY_MS = 10 * 60_000;

/** A string is a shell command, and a list is a program with its arguments. */
const commandSchema = z.union(
  [withTextKind("command", z.string().min(1)), z.array(z.string()).min(1).max(64)],
  "must be a shell command, or a list of a program and its arguments",
);

const variablesSchema = z.record(
  z.string().regex(ENV_NAME_PATTERN, "is not a valid variable name"),
  z.string().regex(/^\P{Cc}{0,8192}$/u, "must be one line"),
);

/** A throwaway database's password is not a secret, so names such as PGPASSWORD are allowed here. */
const providedSchema = variablesSchema.superRefine((env, context) => {
  for (const name of Object.keys(env)) {
    const message = envNameProblem(name, { isDummyValue: true });
    if (message) context.addIssue({ code: "custom", path: [name], message });
  }
});

const serviceSchema = z.strictObject({
  description: descriptionSchema.optional(),
  /** An image to run unchanged. When absent, one is built on Debian from `packages` and `run`. */
  image: imageSchema.shape.base,
  packages: imageSchema.shape.packages,
  run: imageSchema.shape.run,
  command: commandSchema.optional(),
  /** The service's own variables. */
  env: variablesSchema.default({}),
  /** Ready once it accepts a connection here, and once `ready` exits with 0. */
  port: z
    .int()
    .min(1)
    .max(65_535)
    .refine((port) => port !== SANDBOX_LAYOUT.relayPort, "is the port on which an agent reaches its model")
    .optional(),
  ready: commandSchema.optional(),
  ready_timeout: durationMsSchema.refine((ms) => ms <= MAX_READY_MS, "must be at most 10m").prefault("45s"),
  /** The variables that agents and checks get. */
  provides: providedSchema.default({}),
  /** Folders that it writes to, besides /tmp and its image's volumes. */
  writable: z
    .array(z.string().regex(/^(\/[\w@+-][\w.@+-]*)+$/, "must be an absolute path, such as /var/lib/mysql"))
    .max(16)
    .default([]),
  /** Its files count too, since they are kept in memory. */
  memory: byteSizeSchema.prefault("2GiB"),
});
type ServiceEntry = z.output<typeof serviceSchema>;

function problemOf(name: string, entry: ServiceEntry): [key: string, message: string] | undefined {
  if (entry.image && entry.packages.length + entry.run.length > 0) {
    return ["image", "is run as it is, so it cannot be given with packages or run"];
  }
  if (entry.command) {
    return entry.port || entry.ready ? undefined : ["port", "or ready must say when the service is ready"];
  }
  if (entry.image) return ["command", "must be given with image"];
  if (!Object.hasOwn(SERVICE_PRESETS, name)) {
    return ["command", `must be given for any service but ${Object.keys(SERVICE_PRESETS).join(" and ")}`];
  }
  return entry.port ? ["port", "can be changed only together with command"] : undefined;
}

/** What a repository's `.agentbox.yaml` can ask for. */
export const servicesSchema = z.record(configEntryNameSchema, serviceSchema).superRefine((services, context) => {
  for (const [name, entry] of Object.entries(services)) {
    const [key, message] = problemOf(name, entry) ?? [];
    if (key && message) context.addIssue({ code: "custom", path: [name, key], message });
  }
});
type WithServices = { services: z.output<typeof servicesSchema> };

/** An entry of `services`, with its preset filled in. */
export interface ServiceDefinition extends Omit<ServiceEntry, "description" | "command" | "ready"> {
  name: string;
  command: string[];
  ready?: string[] | undefined;
}

function toArgv(command: string | string[]): string[] {
  return typeof command === "string" ? ["/bin/sh", "-c", command] : command;
}

/** Undefined for a name that the config does not list. The name may come from a repository, and is untrusted. */
export function findService({ services }: WithServices, name: string): ServiceDefinition | undefined {
  if (!Object.hasOwn(services, name)) return undefined;
  const { description: _, ...entry } = services[name] as ServiceEntry;
  const preset = entry.command ? undefined : SERVICE_PRESETS[name];
  const ready = entry.ready ?? preset?.ready;
  return {
    ...entry,
    name,
    packages: [...(preset?.packages ?? []), ...entry.packages],
    run: [...(preset?.run ?? []), ...entry.run],
    command: toArgv(entry.command ?? preset?.command ?? []),
    port: entry.port ?? preset?.port,
    ready: ready === undefined ? undefined : toArgv(ready),
    provides: { ...preset?.provides, ...entry.provides },
  };
}

export function allServices(config: WithServices): ServiceDefinition[] {
  return Object.keys(config.services).flatMap((name) => findService(config, name) ?? []);
}

/** The settings that affect how a service behaves, as text for a cache key. */
export function serviceCacheKeyText(config: WithServices, name: string): string {
  const { ready_timeout: _, ...behaviour } = findService(config, name) ?? { name, ready_timeout: 0 };
  return JSON.stringify(behaviour);
}
