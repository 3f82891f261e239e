/** A command with which Claude Code adds events of its own format to its own stdout. */
export function printEvents(lineBytes, totalBytes) {
  const program = `const line = JSON.stringify({ type: "assistant", message: { content: [{ type: "text", text: "x".repeat(${lineBytes} - 100) }] } }) + "\\n";
    for (let n = 0; n < ${totalBytes}; n += line.length) require("fs").writeFileSync(1, line);`;
  return `node -e '${program}' > /proc/$(cut -d" " -f1 /proc/1/task/1/children)/fd/1`;
}
