import { readFileSync } from "node:fs";
import type { OperationName } from "../../contract/public/api.js";
import { PACKAGE_ROOT } from "../../util/version.js";
import type { Field } from "./fields.js";

/** The build writes this from the request schemas, since loading those would double a command's time. */
export const FIELDS_FILE = `${PACKAGE_ROOT}dist/cli/verbs/fields.json`;

export function builtFieldsOf(operation: OperationName): Field[] {
  return JSON.parse(readFileSync(FIELDS_FILE, "utf8"))[operation];
}
