import { z } from "zod";
import { checkCommandSchema } from "../../contract/public/requests.js";

/**
 * `prose` is for a model to read, `note` is a label or a description, `name` is free text that must match exactly, such
 * as a test's name, and `command` is for a shell.
 */
export type TextKind = "prose" | "note" | "name" | "command";

const textKinds = z.registry<{ kind: TextKind }>().add(checkCommandSchema, { kind: "command" });

/** Says what a schema's text is for, which decides how a `#` or a line break in it is read. */
export function withTextKind<S extends z.ZodType>(kind: TextKind, schema: S): S {
  const marked = schema.clone();
  textKinds.add(marked, { kind });
  return marked;
}

type Schema = z.core.$ZodType;

/** The schema itself, and all that it wraps or chooses between. */
function layersOf(schema: Schema): Schema[] {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  let inner: readonly Schema[] = [];
  if ("innerType" in def) inner = [def.innerType];
  else if (def.type === "union") inner = def.options;
  else if (def.type === "lazy") inner = [def.getter()];
  else if (def.type === "pipe") inner = [def.in instanceof z.ZodTransform ? def.out : def.in];
  return [schema, ...inner.flatMap(layersOf)];
}

/** Whether this is a `z.preprocess` that expands a lone string into a list or a mapping. */
export function acceptsStringShorthand(schema: Schema): boolean {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  if (def.type !== "pipe" || !(def.in instanceof z.ZodTransform)) return false;
  return typeof def.in.safeParse("text").data === "object";
}

function typesOf(schema: Schema): string[] {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  if (def.type === "literal") return def.values.map((value) => typeof value);
  if (def.type === "enum" || acceptsStringShorthand(schema)) return ["string"];
  if (def.type === "unknown" || def.type === "any") return ["string", "number", "boolean", "null", "array", "object"];
  return [def.type === "record" ? "object" : def.type];
}

/** What a schema expects at one place in a file. Under a key that it does not know, it expects nothing. */
export class ExpectedValue {
  readonly textKind: TextKind | undefined;
  readonly #schemas: Schema[];
  readonly #layers: Schema[];
  readonly #types: Set<string>;
  readonly #children = new Map<string | undefined, ExpectedValue>();
  #item: ExpectedValue | undefined;

  constructor(schemas: Schema[]) {
    this.#schemas = [...new Set(schemas)];
    this.#layers = this.#schemas.flatMap(layersOf);
    this.#types = new Set(this.#layers.flatMap(typesOf));
    this.textKind = this.#layers.map((layer) => textKinds.get(layer)?.kind).find(Boolean);
  }

  takes(type: "string" | "number" | "boolean" | "null" | "array" | "object"): boolean {
    return this.#types.has(type);
  }

  /** What the schema makes of a value, or undefined if it refuses it. */
  parse(value: unknown): { data: unknown } | undefined {
    return this.#schemas.map((schema) => z.safeParse(schema, value)).find(({ success }) => success) as
      | { data: unknown }
      | undefined;
  }

  /** Whether the schema names this key, as opposed to taking any key. */
  hasField(key: string): boolean {
    return this.#layers.some((layer) => layer instanceof z.ZodObject && Object.hasOwn(layer.shape, key));
  }

  atKey(key: string): ExpectedValue {
    const field = this.hasField(key) ? key : undefined;
    const child =
      this.#children.get(field) ??
      new ExpectedValue(
        this.#layers.flatMap((layer) => {
          if (layer instanceof z.ZodObject) return field === undefined ? [] : (layer.shape[field] ?? []);
          if (layer instanceof z.ZodRecord) return layer.valueType;
          return layer instanceof z.ZodUnknown ? layer : [];
        }),
      );
    this.#children.set(field, child);
    return child;
  }

  item(): ExpectedValue {
    this.#item ??= new ExpectedValue(
      this.#layers.flatMap((layer) => {
        if (layer instanceof z.ZodArray) return layer.element;
        return layer instanceof z.ZodUnknown ? layer : [];
      }),
    );
    return this.#item;
  }
}
