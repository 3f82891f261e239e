import { until } from "../../test/support/stack.js";

/** One metered request from bash alone: starting an agent CLI would cost more than all that is being measured. */
const ASK_MODEL = `body='{"model":"m","max_tokens":64,"stream":true,"messages":[{"role":"user","content":"Hello"}]}'
exec 3<>"/dev/tcp/127.0.0.1/\${AGENTBOX_BASE_URL##*:}"
printf 'POST /v1/messages HTTP/1.1\\r\\nhost: x\\r\\nx-api-key: %s\\r\\ncontent-type: application/json\\r\\ncontent-length: %s\\r\\nconnection: close\\r\\n\\r\\n%s' "$AGENTBOX_TOKEN" "\${#body}" "$body" >&3
[[ $(cat <&3) == *message_stop* ]] || exit 9`;

const work = (n) => `${ASK_MODEL}\necho ${n} > result.txt; echo Done.`;

function expectEnd(result, expected) {
  const ended = result.kind ?? result.state;
  if (ended !== expected) throw new Error(`${result.handle} ended as ${ended}, not ${expected}. ${result.error ?? ""}`);
  if (!result.commit) throw new Error(`${result.handle} delivered no commit.`);
  if (result.usage.requests !== 1) throw new Error(`${result.handle} has ${result.usage.requests} metered requests.`);
  return result;
}

const start = ({ stack, plain }, prompt) =>
  stack.call("dispatch_start", { agent: "shell", model: "model", repo_path: plain, prompt });
const finish = ({ stack }, { invocation_id }) => stack.call("dispatch_wait", { invocation_id, wait: "10m" });
const shell = ({ stack }, repo, script, more = {}) => stack.shell(repo, script, { model: "model", ...more });

async function plain(world, n) {
  world.ended.push(expectEnd(await shell(world, world.plain, work(n)), "completed"));
}

async function failing(world, n) {
  expectEnd(await shell(world, world.plain, `${work(n)}; exit 3`), "agent_error");
}

/** Each run of this repository has an overlay volume. */
async function checkedWithDependencies(world, n) {
  const checks = "test -s result.txt && test -e vendor/library";
  expectEnd(await shell(world, world.withDependencies, work(n), { checks }), "completed");
}

async function cancelled(world, n) {
  const { invocation_id } = await start(world, `${work(n)}; exec sleep 600`);
  await until(async () => {
    const now = await world.stack.call("dispatch_inspect", { invocation_id });
    return now.state !== "running" || (now.phase === "work" && world.stack.stdoutOf(now).includes("Done."));
  });
  await world.stack.call("dispatch_cancel", { invocation_id });
  expectEnd(await finish(world, { invocation_id }), "cancelled");
}

async function followUpAndCleanUp(world, n) {
  const { handle } = world.ended.pop();
  const started = await world.stack.call("dispatch_continue", { handle, prompt: work(n) });
  const { branch } = expectEnd(await finish(world, started), "completed");
  await world.stack.call("cleanup_delegation", { repo_path: world.plain, branch, force: true });
}

/** Each is one delegation, and throws unless it ends as it should. */
export const CYCLE = [
  ...[plain, plain, plain, failing, plain],
  ...[checkedWithDependencies, plain, cancelled, plain, followUpAndCleanUp],
];

export function makeWorld(stack) {
  const project = "setup: mkdir vendor && touch vendor/library\ndependency_folders: [vendor]\n";
  const withDependencies = stack.repo({ ".agentbox.yaml": project, ".gitignore": "vendor\n" });
  return { stack, plain: stack.repo(), withDependencies, ended: [] };
}
