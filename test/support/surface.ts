import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { z } from "zod";
import { connectMcp } from "./mcp.js";
import { QUICK_START } from "./spawn-cli.js";

// A surface is { part: { path: facts } }. A fact is a type, `=value` for one allowed value, or `required`.

/** The alternatives of a schema. Mappings among them are told apart by a key with a fixed value, if they have one. */
function alternatives(schema) {
  const listed = schema.anyOf ?? schema.oneOf;
  if (!listed) return [["", schema]];
  return listed.flatMap(alternatives).map(([suffix, each]) => {
    const [key, tag] = Object.entries(each.properties ?? {}).find(([, field]) => "const" in field) ?? [];
    return [key ? `(${key}=${tag.const})` : suffix, each];
  });
}

function fieldsOf(schema, path = "$", fields = {}) {
  fields[path] ??= [];
  for (const [suffix, each] of alternatives(schema)) {
    const at = path + suffix;
    const values = "const" in each ? [each.const] : each.enum;
    const facts = values?.map((value) => `=${value}`) ?? [each.type ?? "any"].flat();
    fields[at] = [...new Set([...(fields[at] ?? []), ...facts])];
    for (const [key, field] of Object.entries(each.properties ?? {})) {
      fieldsOf(field, `${at}.${key}`, fields);
      if (each.required?.includes(key)) fields[`${at}.${key}`].push("required");
    }
    if (each.items) fieldsOf(each.items, `${at}.[]`, fields);
    if (each.additionalProperties instanceof Object) fieldsOf(each.additionalProperties, `${at}.*`, fields);
  }
  return fields;
}

async function mcpParts(root) {
  const toolsWith = async (args) => {
    const place = { command: [process.execPath, ...QUICK_START, join(root, "bin/agentbox.js")], env: {}, dir: root };
    await using mcp = await connectMcp(place, args);
    return (await mcp.client.listTools()).tools;
  };
  const [usual, all] = await Promise.all([toolsWith([]), toolsWith(["--tools", "*"])]);
  return [
    ["default tools", Object.fromEntries(usual.map(({ name }) => [name, []]))],
    ...all.map(({ name, inputSchema }) => [`tool ${name}`, fieldsOf(inputSchema)]),
  ];
}

function routeParts({ paths }) {
  const json = ({ content }) => fieldsOf(content["application/json"].schema);
  return Object.entries(paths).flatMap(([path, { post }]) => [
    [`request ${path}`, json(post.requestBody)],
    [`response ${path}`, json(post.responses[200])],
    [`response ${path} when refused`, json(post.responses.default)],
  ]);
}

async function commandPart(words, loadCommand) {
  const names = words.split(" ");
  const command = new Command(names.at(-1));
  await (await loadCommand(names))(command, names);
  const factsOf = (argChoices, type, isRequired) => [
    ...(argChoices?.map((value) => `=${value}`) ?? [type]),
    ...(isRequired ? ["required"] : []),
  ];
  const flags = command.options.flatMap(({ short, long, argChoices, required, optional, mandatory }) => {
    const facts = [...factsOf(argChoices, required || optional ? "string" : "switch", mandatory)];
    return [short, long].filter(Boolean).map((flag) => [`$.${flag}`, optional ? [...facts, "switch"] : facts]);
  });
  const operands = command.registeredArguments.map(({ argChoices, required }, at) => [
    `$.${at + 1}`,
    factsOf(argChoices, "string", required),
  ]);
  return [`command ${words}`, Object.fromEntries([["$", []], ...operands, ...flags])];
}

/** What the built package in `root` offers to programs and people. */
export async function readSurface(root) {
  const read = (path) => readFileSync(join(root, path), "utf8");
  const load = (path) => import(join(root, path));
  const names = (list) => Object.fromEntries(list.map((name) => [name, []]));
  const entry = JSON.parse(read("package.json")).exports["."];
  const client = await load(entry.default);
  const declared = [...read(entry.types).matchAll(/^export (?:type )?\{([^}]*)\}/gm)].flatMap(
    ([, list]) => list.match(/\w+(?=\s*(,|$))/g) ?? [],
  );
  const help = execFileSync(process.execPath, [...QUICK_START, join(root, "bin/agentbox.js"), "--help"], {
    encoding: "utf8",
  });
  const { COMMANDS, loadCommand } = await load("dist/cli/command-table.js");
  const { projectFileSchema } = await load("dist/contract/public/project-file.js");
  return Object.fromEntries([
    ...(await mcpParts(root)),
    ...routeParts((await load("dist/server/api/openapi.js")).openApiDocument()),
    ["global flags", names(help.match(/(?<=^ {2}(-\w, )?)--?[\w-]+/gm))],
    ...(await Promise.all(Object.keys(COMMANDS).map((words) => commandPart(words, loadCommand)))),
    ["config", fieldsOf(JSON.parse(read("dist/config.schema.json")))],
    ["project file", fieldsOf(z.toJSONSchema(projectFileSchema, { io: "input" }))],
    ["exported values", names(Object.keys(client))],
    ["exported values and types", names(declared)],
    ["client methods", names(Object.keys(client.createClient()))],
  ]);
}

/** A line for each field, under the names of the parts that have it. Parts that are alike are written once. */
export function formatSurface(surface) {
  const headings = new Map();
  for (const [part, fields] of Object.entries(surface)) {
    const lines = Object.entries(fields).map(([path, facts]) => `  ${[path, ...facts].join(" ")}\n`);
    headings.set(lines.join(""), `${headings.get(lines.join("")) ?? ""}${part}\n`);
  }
  return [...headings].map(([lines, parts]) => parts + lines).join("\n");
}

export function parseSurface(text) {
  const blocks = text.split("\n\n").flatMap((block) => {
    const lines = block.split("\n").filter(Boolean);
    const rows = lines.filter((line) => line.startsWith(" ")).map((line) => line.trim().split(" "));
    const fields = () => Object.fromEntries(rows.map(([path, ...facts]) => [path, facts]));
    return lines.filter((line) => !line.startsWith(" ")).map((part) => [part, fields()]);
  });
  return Object.fromEntries(blocks);
}

/** Whether an input with these facts still takes what `fact` stands for, by way of a wider type. */
function takes(facts, fact) {
  const wider = { integer: "number", "=true": "boolean", "=false": "boolean" }[fact];
  return facts.includes("any") || facts.includes(wider ?? (fact.startsWith("=") && "string"));
}

/** What a program that was written against `before` can no longer rely on. */
export function breaksBetween(before, now) {
  return Object.entries(before).flatMap(([part, old]) => {
    const fields = now[part];
    if (!fields) return [`${part} is gone`];
    const isInput = !part.startsWith("response ");
    const lost = Object.entries(old).flatMap(([path, facts]) => {
      if (!fields[path]) return [`${part}: ${path} is gone`];
      const isKept = (fact) =>
        fields[path].includes(fact) || (isInput && (fact === "required" || takes(fields[path], fact)));
      return facts.filter((fact) => !isKept(fact)).map((fact) => `${part}: ${path} is no longer ${fact}`);
    });
    // What is required inside a new optional mapping asks nothing of an old caller.
    const isDemanded = (path) =>
      fields[path].includes("required") && !old[path]?.includes("required") && old[path.replace(/\.[^.]*$/, "")];
    const demanded = isInput ? Object.keys(fields).filter(isDemanded) : [];
    return [...lost, ...demanded.map((path) => `${part}: ${path} is now required`)];
  });
}
