import { parentPort, workerData } from "node:worker_threads";
import { Ajv, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import { errorMessage } from "../../util/errors.js";
import { isWithinNestingDepth } from "../../util/json.js";

export interface ValidationJob {
  schema: string;
  /** Without one, only the schema is checked. */
  answer?: string | undefined;
  maxDepth: number;
}

/** Unknown keywords and `format` are annotations, as the specification has it. */
const OPTIONS = { strict: false, validateFormats: false, logger: false, ownProperties: true } as const;
const [ajv07, ajv2020] = [new Ajv(OPTIONS), new Ajv2020(OPTIONS)];

function compile({ $schema: draft, ...schema }: Record<string, unknown>): ValidateFunction {
  // Ajv's own keyword, which would make every answer pass.
  delete schema.$async;
  if (/json-schema\.org\/draft-07\/schema#?$/.test(String(draft))) return ajv07.compile(schema);
  if (draft !== undefined && !/json-schema\.org\/draft\/2020-12\/schema#?$/.test(String(draft))) {
    throw new Error("$schema must name draft-07 or 2020-12");
  }
  try {
    return ajv2020.compile(schema);
  } catch (error) {
    if (draft !== undefined) throw error;
    return ajv07.compile(schema);
  }
}

function problemWith({ schema, answer, maxDepth }: ValidationJob): string | undefined {
  const validate = compile(JSON.parse(schema));
  if (answer === undefined) return undefined;
  const value = JSON.parse(answer);
  if (!isWithinNestingDepth(value, maxDepth)) return `the answer is nested more than ${maxDepth} deep`;
  if (validate(value)) return undefined;
  const errors = (validate.errors ?? []).slice(0, 10);
  return errors.map((e) => `answer${e.instancePath} ${e.message} ${JSON.stringify(e.params)}`).join("\n");
}

// This compiles each draft's meta-schema, which costs far more than a usual schema does.
for (const ajv of [ajv07, ajv2020]) ajv.validateSchema({});
// The clock starts here, so that loading Ajv on a busy host does not count.
parentPort?.postMessage("loaded");
try {
  parentPort?.postMessage({ problem: problemWith(workerData) });
} catch (error) {
  parentPort?.postMessage({ problem: errorMessage(error) });
}
