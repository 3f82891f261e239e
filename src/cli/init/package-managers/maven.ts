import { existsSync } from "node:fs";
import { join } from "node:path";
import { readFileOrEmpty } from "../../../util/files.js";
import { type DetectedSettings, type DetectionContext, firstNonEmptyStringAsList } from "./detector-helpers.js";

/** Halves the time that Java takes to start. */
const QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

/** An offline Maven that is asked for an unknown plugin names its repositories, and the mirror of each. */
export async function detectMavenRegistries({ env, home, scratch, run }: DetectionContext): Promise<DetectedSettings> {
  const settings = join(home, ".m2/settings.xml");
  const flags = ["-B", "-o", "-X", `-Dmaven.repo.local=${join(scratch, "maven")}`];
  const { stdout } = await run(["mvn", ...flags, ...(existsSync(settings) ? ["-s", settings] : []), "absent:goal"], {
    MAVEN_OPTS: `${env.MAVEN_OPTS ?? ""} ${QUICK_START}`,
  });
  const listed = /available from the repositories \[(.*)\]/.exec(stdout)?.[1] ?? "";
  const repositories = [...listed.matchAll(/(\S+) \((https?:\S+?)\)/g)];
  // A profile can also give central another address.
  const central = repositories.find(([, id, url = ""]) => id === "central" && readFileOrEmpty(settings).includes(url));
  return {
    addresses: {
      MAVEN_MIRROR_URL: firstNonEmptyStringAsList(
        /Using mirror .*? \((\S+)\) for central \(/.exec(stdout)?.[1],
        central?.[2],
      ),
    },
    otherAddresses: repositories.map(([, , url = ""]) => url),
    absent: repositories.length === 0 ? ["Maven"] : [],
  };
}
