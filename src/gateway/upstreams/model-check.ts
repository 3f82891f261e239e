import { isObject, parseObject } from "../../util/json.js";

export interface Answer {
  status: number;
  text: string;
}

/** Gets a path below the server's `/models`. Undefined if it is too busy to answer. */
export type GetModels = (path: string) => Promise<Answer | undefined>;

export type ModelCheckProblem = "key_refused" | "unknown_model" | undefined;

/** Gemini answers a wrong key with 400. */
const WRONG_KEY =
  /(invalid|incorrect|valid|expired)[ _-]?(x-)?api[ _-]?key|api[ _-]?key[ _](is )?(not valid|invalid|expired)/i;
/** A restricted key may use a model without being allowed to list it. */
const MAY_NOT_LIST = /scope|permission/i;

function refusesKey({ status, text }: Answer): boolean {
  if (status === 401) return !MAY_NOT_LIST.test(text);
  return (status === 400 || status === 403) && WRONG_KEY.test(text);
}

/** Without a publisher's prefix, and without a tag, date or version at the end. */
function stem(name: string): string {
  return name.toLowerCase().replace(/^.*\/|[:@-](latest|\d{8}|\d{4}-\d\d-\d\d)$/g, "");
}

/** Whether a 404 is about the model, and not about the route, whose path it may quote. */
function deniesModel({ status, text }: Answer): boolean {
  return status === 404 && /model/i.test(text.replace(/\/models\\?\/[^\s"']*/g, ""));
}

/**
 * Asks only for listings, which cost nothing. Many servers have none, or accept names that they do not list,
 * so only a plain denial counts; what is missed here comes out at the first request.
 */
export async function examine(
  get: GetModels,
  modelName: string,
  listsDeployments: boolean,
): Promise<ModelCheckProblem> {
  const listing = await get("");
  if (listing && refusesKey(listing)) return "key_refused";
  const data = listing?.status === 200 && listsDeployments ? parseObject(listing.text)?.data : undefined;
  if (!Array.isArray(data)) return undefined;
  const models = data.filter(isObject);
  if (models.some(({ id }) => typeof id === "string" && stem(id) === stem(modelName))) return undefined;
  // vLLM cannot be asked for one model, but lists every name that it accepts.
  if (models.some(({ owned_by }) => owned_by === "vllm")) return "unknown_model";
  const single = await get(`/${encodeURIComponent(modelName)}`);
  return single && deniesModel(single) ? "unknown_model" : undefined;
}
