import { expect, test } from "vitest";
import { startMemoryStack } from "../../support/memory-stack.js";

/** Runs a task whose repository is moved while the agent works, and again after each of the first `more` searches. */
async function runWithMoves(stack, more) {
  const places = [stack.repo()];
  const move = () => {
    places.push(`${stack.reposRoot}/place-${places.length}`);
    stack.repositories.move(...places.slice(-2));
  };
  stack.addFault(({ method, moment }) => {
    if (method === "findMoved" && moment === "after" && places.length <= more + 1) move();
  });
  const result = await stack.shell(places[0], ({ write }) => {
    write("a.txt", "a\n");
    move();
  });
  return { result, places };
}

test.each([0, 1, 3])("a repository that moves %i more times just as it is found gets its branch", async (more) => {
  await using stack = await startMemoryStack();
  const { result, places } = await runWithMoves(stack, more);
  expect(places).toHaveLength(more + 2);
  expect(result).toMatchObject({ state: "completed", repo: places.at(-1), warnings: [{ code: "repository_moved" }] });
  expect(stack.files(places.at(-1), result.branch)).toMatchObject({ "a.txt": "a\n" });
});

test("the search for one that never stops moving ends, and the work is kept", async () => {
  await using stack = await startMemoryStack();
  const { result, places } = await runWithMoves(stack, Number.POSITIVE_INFINITY);
  expect(result).toMatchObject({ state: "failed", kind: "repository" });
  const delivered = await stack.call("deliver_task", { handle: result.handle, repo_path: places.at(-1) });
  expect(stack.files(places.at(-1), delivered.branch)).toMatchObject({ "a.txt": "a\n" });
});
