/** A service that needs no more in the config than its name. */
export interface ServicePreset {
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

export const SERVICE_PRESETS: Record<string, ServicePreset> = { postgres, redis };
