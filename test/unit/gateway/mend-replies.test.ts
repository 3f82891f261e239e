import { describe, expect, test } from "vitest";
import { mendToolArguments } from "../../../src/gateway/replies/mend-tool-arguments.js";
import { BASH, mend, SHAPES } from "./slips.js";

const INPUT = { command: 'echo "a}" > b\n  ls', timeout_ms: 5000 };
const CALL = ["Bash", JSON.stringify(INPUT)];
const LS = SHAPES.hermes("Bash", { command: "ls" });
const call = (name, input, more = {}) => ({ type: "call", kind: "function", id: "a", name, input, ...more });

describe.each(Object.entries(SHAPES))("a call in the shape of %s", (_, write) => {
  const text = write("Bash", INPUT);

  test("becomes a call, whole or letter by letter, alone or with a second", () => {
    for (const pieces of [`\n${text}\n`, [...`\n${text}\n`]])
      expect(mend(pieces)).toMatchObject({ text: "", calls: [CALL], mends: ["text_call"] });
    expect(mend(`${text}\n${write("bash", { command: "ls" })}`).calls).toEqual([CALL, ["Bash", '{"command":"ls"}']]);
  });

  test("is never completed, wherever it is cut off", () => {
    for (let end = 1; end < text.length; end++) {
      // Some shapes are whole without their last token.
      for (const made of mend(text.slice(0, end)).calls) expect(made).toEqual(CALL);
      expect(mend(text.slice(0, end), { stop: "length" })).toMatchObject({ text: text.slice(0, end), calls: [] });
    }
    const cut = text.slice(0, text.indexOf("5000") + 2);
    expect(mend(cut)).toMatchObject({ text: cut, calls: [], failedCall: expect.stringContaining("not closed") });
  });
});

test("the text before a call is passed on as it arrives", () => {
  const text = "<tool_call><function=Bash><parameter=command>echo x > new.txt</parameter></function></tool_call>";
  expect(mend([..."If a < b, [I] write it. ", ...text])).toMatchObject({
    early: "If a < b, [I] write it. ",
    text: "If a < b, [I] write it. ",
    calls: [["Bash", '{"command":"echo x > new.txt"}']],
  });
  const talk = `The <tool_call> tag is parsed. ${"More words. ".repeat(20)}`;
  expect(mend([...talk]).early).toBe(talk);
  expect(mend([...'{"answer": 4}']).early).toBe('{"answer": 4}');
});

test.each([
  [SHAPES.hermes("Shell", {}), 'there is no tool named "Shell"'],
  [SHAPES.hermes("Bash", {}), "for Bash, the argument command is missing"],
  [SHAPES.qwen("Bash", { command: "ls", timeout_ms: "soon" }), "timeout_ms must be of type integer"],
  [SHAPES.qwen("Bash", { command: "ls", cwd: "/" }), "cwd is not known"],
  [`${LS}\n${SHAPES.hermes("Shell", {})}`, "no tool named"],
  [`${LS}\n<tool_call>\n{"name": "Bash", "argu`, "other text follows it"],
  [`I will look.\n${LS}\nThe folder is empty.`, "other text follows it"],
  [`First ${LS} and then ${LS}`, "mixed with other text"],
  ['I will look.\n{"name": "Bash", "parameters": {"command": "ls"}}', "mixed with other text"],
  ['```json\n{"name": "Bash", "arguments": {"command": "ls"}}\n```', "code block"],
  [`    ${LS}`, "code block"],
  [`\`${LS.replaceAll("\n", "")}\``, "code block"],
  ['I\'ll create it.\n```json\n{"name": "Bash", "arguments": {"command": "ls"}}\n```', "code block"],
  [`To list example.txt, use this:\n\n\`\`\`xml\n${LS}\n\`\`\`\nThis lists it.`, "code block"],
  [`${LS} Done.`, "other text follows it"],
  [`I will look. ${LS}\nThe folder is empty.`, "other text follows it"],
  ["I will look.\n<tool_call>", "not closed"],
  [`The README contains this line: ${LS}`, "as a quotation"],
  [`The file notes.txt says:\n\n${LS}`, "as a quotation"],
  [`For example:\n${LS}`, "as a quotation"],
  [`It ends in "${LS}`, "as a quotation"],
  ['[Bash(command="ls")]', "its form"],
  ['I will look.\nBash({"command": "ls"})', "its form"],
  ["<Bash>\n<command>ls</command>\n</Bash>", "its form"],
  ['<invoke name="Bash">\n<parameter name="command">ls</parameter>\n</invoke>', "its form"],
  ['<function_call>{"name": "Bash", "arguments": {"command": "ls"}}</function_call>', "its form"],
  ['I will look. {"name": "Bash", "arguments": {"command": "ls"}}', "its form"],
  ['{"tool": "Bash", "input": {"command": "ls"}}', "its form"],
  ['{"tool_calls": [{"function": {"name": "Bash", "arguments": "{}"}}]}', "its form"],
  ["<tool_call>\nls -la\n</tool_call>", "cannot be read"],
  ["<function=Bash><parameter=command>ls<parameter=timeout_ms>5</parameter></function>", "cannot be read"],
])("%j is not run, and is no answer", (text, problem) => {
  expect(mend(text)).toMatchObject({ text, calls: [], failedCall: expect.stringContaining(problem) });
});

test.each([
  `It looks so:\n\`\`\`xml\n${LS}\n\`\`\``,
  `It looks so:\n~~~\n${LS}`,
  `It looks so: \`${LS.replaceAll("\n", "")}\``,
  `It looks so:\n> ${LS.replaceAll("\n", "")}`,
  `It looks so:\n\n    ${LS.replaceAll("\n", "")}`,
  `For example:\n\`\`\`\n${LS}\n\`\`\``,
  'The config is now:\n```json\n{"name": "job", "parameters": {"retries": 3}}\n```',
  'It ends with this:\nconnect(host="db")',
  '<summary>\nIt ran this.\nBash(command="ls")\nThe folder was empty.\n</summary>',
  'Llama writes:\n[Bash(command="ls")]',
  `${LS} is how Hermes writes it.`,
  `The fixture has ${SHAPES.hermes("get_weather", {})}`,
  "Qwen writes <function=Bash> and then the parameters.",
  '{"name": "Bash", "version": "5.2"}',
  JSON.stringify({ summary: `It now parses ${LS}` }),
  JSON.stringify({ calls: [{ name: "Bash", arguments: { command: "ls" } }] }, null, 1),
  '{"name": "Bash", "description": "Runs it", "parameters": {}}',
])("%j is an answer", (text) => {
  expect(mend(text)).toMatchObject({ text, calls: [], failedCall: undefined, mends: [] });
});

test.each([
  "Let me see what the file says:",
  "The file contains a bug.",
  "Creating example.txt:",
  "The log shows a crash, fixing it now:",
])("a call after %j is run", (before) =>
  expect(mend(`${before}\n${LS}`).calls).toEqual([["Bash", '{"command":"ls"}']]),
);

test("text stays text beside a real call, with no tools, and as the JSON that was asked for", () => {
  expect(mend([LS, call("Bash", '{"command":"id"}')])).toMatchObject({ text: LS, mends: [] });
  expect(mend(LS, { tools: [] })).toMatchObject({ text: LS, calls: [], failedCall: undefined });
  const text = SHAPES["llama's bare JSON"]("Bash", INPUT);
  expect(mend(text, { answerSchema: { properties: { name: {} } } })).toMatchObject({ text, calls: [] });
});

test("a call that ends the reasoning is run only if there is no text", () => {
  const thought = { type: "reasoning", text: `I should look.\n${LS}` };
  expect(mend([thought, "\n"]).calls).toEqual([["Bash", '{"command":"ls"}']]);
  expect(mend(`<think>I should look.\n${LS}`)).toMatchObject({ text: "", calls: [["Bash", '{"command":"ls"}']] });
  expect(mend([thought, "Done."]).calls).toEqual([]);
  expect(mend([{ ...thought, text: `${thought.text}\nNo, better not.` }]).calls).toEqual([]);
});

test.each([
  "bash",
  " Bash\n",
  "functions.Bash",
  "functions.Bash:0",
  "Bash<|channel|>commentary",
  "Bash[ARGS]",
  "<function=Bash>",
])("the name %j is mended", (name) => {
  expect(mend([call(name, CALL[1])])).toMatchObject({ calls: [CALL], mends: ["name"] });
});

test("a name is not guessed", () => {
  const tools = ["read_file", "ReadFile", "Bash"].map((name) => ({ kind: "function", name }));
  for (const name of ["readfile", "Bas", "mcp__other__Bash", "BashOutput", ""])
    expect(mend([call(name, "{}")], { tools })).toMatchObject({ calls: [[name, "{}"]], mends: [] });
});

test.each([
  ['{"command":"ls","timeout_ms":"5000"}', { command: "ls", timeout_ms: 5000 }],
  ['{"Command":"ls","timeoutMs":5}', { command: "ls", timeout_ms: 5 }],
  ['{"command":"ls","timeout_ms":null}', { command: "ls" }],
  ["{'command': 'it\\'s', timeout_ms: None,}", { command: "it's" }],
  ['{"command":"a\nb"}', { command: "a\nb" }],
  ['{"command":"grep \\d+ \\"a\\""}', { command: 'grep \\d+ "a"' }],
  ['```json\n{"command":"ls"}\n```', { command: "ls" }],
  [JSON.stringify('{"command":"ls"}'), { command: "ls" }],
])("the arguments %j are mended", (input, mended) => {
  expect(mend([call("Bash", input)])).toMatchObject({
    calls: [["Bash", JSON.stringify(mended)]],
    mends: ["arguments"],
  });
});

test.each([
  "",
  '{"command":"rm -r /tmp/a',
  '{"command":"ls"',
  '{"command":"echo "a""}',
  '{"command":"grep \\b\\d"}',
  '{"command":"ls"}{"command":"id"}',
  '{"command":"ls","timeout_ms":"5 s"}',
  '{"command":"ls","timeout_ms":"1.5"}',
  '{"command":"ls","Command":"id"}',
  '{ "command": "5000" }',
])("the arguments %j pass as they are", (input) => {
  expect(mend([call("Bash", input)])).toMatchObject({ calls: [["Bash", input]], mends: [] });
});

test("values are mended at any depth, through references and branches", () => {
  const step = { type: "object", properties: { done: { type: "boolean" }, state: { enum: ["in_progress", "new"] } } };
  const properties = {
    plan: { type: "array", items: { $ref: "#/$defs/step" } },
    limit: { anyOf: [{ type: "number" }, { type: "null" }] },
    either: { type: ["string", "number"] },
  };
  const given = { plan: '[{"done":"True","state":"In Progress"}]', limit: "2.5", either: "7" };
  expect(mendToolArguments(given, { properties, $defs: { step } })).toEqual({
    value: { plan: [{ done: true, state: "in_progress" }], limit: 2.5, either: "7" },
  });
  const endless = { anyOf: [{ $ref: "#" }, { $ref: "#" }] };
  expect(mendToolArguments({}, endless)).toHaveProperty("problem");
});

test.each([
  ["<think>\nHm.\n</think>\n\n", "Hm."],
  ["<think>\n\n</think>\n\n", ""],
  ["<think>I write `</think>` here.</think>", "I write `</think>` here."],
  ["<think>Hm.</think><think>Ah.</think>", "Hm.Ah."],
  ["[THINK]Hm.[/THINK]", "Hm."],
  ["<seed:think>Hm.</seed:think>", "Hm."],
  ["<|channel>thought\nHm.<channel|>", "Hm."],
  ["<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>", "Hm."],
])("%j moves to the reasoning, and the answer streams", (thought, reasoning) => {
  const text = '{"sum": 4}';
  for (const pieces of [thought + text, [...(thought + text)]])
    expect(mend(pieces)).toMatchObject({ reasoning, text, early: text, mends: ["think_tags"] });
  expect(mend(thought + text, { isLive: false })).toMatchObject({ reasoning, text });
});

test("reasoning with only its closing tag moves too, for a live agent from the second reply on", () => {
  const pieces = [..."Hm, so 4.\n</think>\n\nIt is 4."];
  const mended = { reasoning: "Hm, so 4.", text: "It is 4.", mends: ["think_tags"] };
  expect(mend(pieces, { isLive: false })).toMatchObject(mended);
  const habits = { omitsOpeningTag: false };
  expect(mend(pieces, { habits }).text).toBe(pieces.join(""));
  expect(mend(pieces, { habits })).toMatchObject(mended);
  expect(mend(`Maybe\n${LS}\nNo.\n</think>\nDone.`, { isLive: false })).toMatchObject({ text: "Done.", calls: [] });
});

test.each([
  "I strip <think>Hm.</think> from the text.",
  "<think> and </think> are now stripped.",
  "The reasoning ends at </think>\nand the answer follows.",
  "The tag is `</think>`.",
  "It wrote:\n```\nHm.\n</think>\n```",
  '{"tag": "a</think>B"}',
  "The template ends with:\n\n</think>\n\nwhich I removed.",
  "It wrote:\n<think>Hm.</think>\nThat is stripped now.",
  "It wrote this.\n```\n<think>Hm.</think>\n```",
  "Both are stripped.\n<think> and </think> never reach the report.",
])("%j only talks about the tags", (text) => {
  expect(mend(text, { isLive: false })).toMatchObject({ text, reasoning: "", mends: [] });
});

test.each([
  ["<think>I am done. </think> done", "done"],
  ["I changed it.\n<think>\nHm.\n</think>\nIt passes.", "I changed it.\n\nIt passes."],
  ["<think>Hm.</think>I changed it.\n\n<think>Ah.</think>", "I changed it."],
])("the reasoning in %j does not reach the report", (given, text) => {
  expect(mend(given, { isLive: false })).toMatchObject({ text, mends: ["think_tags"] });
});

test("a closing tag in a call's argument is part of the call", () => {
  const input = { command: "cat <<E\nHm.\n</think>\nE" };
  expect(mend(SHAPES.qwen("Bash", input), { isLive: false }).calls).toEqual([["Bash", JSON.stringify(input)]]);
});

// Reading any of these again from each piece or each tag would take far longer than a test may.
test.each([
  ...["<", "[", " ", "`", "\n", "<tool_call>", "<tool_call> a b ", "<function=a>", "</think>", " </think> a", "{"],
  ...[
    "<function=Bash><parameter=command>",
    '\n{"name":',
    "[TOOL_CALLS]a",
    "```\n{",
    "\n<a><b>",
    "a.\n<think>b</think>",
    "<think></think>",
    "</parameter> ",
    `${LS} a `,
  ],
])("a flood of %j makes no call", (unit) => {
  const piece = unit.repeat(Math.ceil(32 / unit.length));
  const pieces = Array.from({ length: 200_000 / piece.length }, () => piece);
  for (const start of ["", "<think>", "<tool_call>"])
    expect(mend([start, ...pieces], { tools: [BASH] }).calls).toEqual([]);
});
