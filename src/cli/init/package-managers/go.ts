import { objectOrEmpty, parseJson, stringOrEmpty } from "../../../util/json.js";
import {
  type DetectedSettings,
  type DetectionContext,
  firstNonEmptyStringAsList,
  nonEmptyStrings,
} from "./detector-helpers.js";

/** A proxy may send the client to a storage host for a large module, such as this one. */
const LARGE_MODULE = "golang.org/toolchain/@v/v0.0.1-go1.22.0.linux-amd64.zip";

export async function detectGoRegistries({ run, request }: DetectionContext): Promise<DetectedSettings> {
  const names = ["GOPROXY", "GOSUMDB", "GONOPROXY", "GONOSUMDB"];
  const { stdout } = await run(["go", "env", "-json", ...names], { GOTOOLCHAIN: "local" });
  const go = objectOrEmpty(parseJson(stdout));
  if (!go.GOPROXY) return { absent: ["Go"] };
  const entries = stringOrEmpty(go.GOPROXY).split(/[,|]/);
  const proxies = entries.filter((entry) => entry.includes("://"));
  const redirects = await Promise.all(proxies.map((url) => request("HEAD", url, LARGE_MODULE)));
  // GOSUMDB is `off`, or `name[+key] [url]`.
  const [database = "", databaseUrl] = stringOrEmpty(go.GOSUMDB).split(/\s+/);
  const checksums =
    database && database !== "off" && firstNonEmptyStringAsList(databaseUrl, `https://${database.split("+")[0]}`);
  return {
    addresses: { GOPROXY: entries },
    // `go env` gives GOPRIVATE as the value of the last two.
    settings: {
      GOSUMDB: stringOrEmpty(go.GOSUMDB),
      GONOPROXY: stringOrEmpty(go.GONOPROXY),
      GONOSUMDB: stringOrEmpty(go.GONOSUMDB),
    },
    otherAddresses: nonEmptyStrings(
      checksums,
      redirects.map((reply) => /^https?:\/\/[^/]+/.exec(reply?.location ?? "")?.[0]),
    ),
  };
}
