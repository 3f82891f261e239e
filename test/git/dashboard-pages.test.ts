// Every page, at a desktop's width and a phone's. With SCREENSHOTS=FOLDER, it also saves a picture of each.
import { join } from "node:path";
import { expect, test } from "vitest";
import { cells, findAccessibilityFaults, row, shows } from "../support/browser.js";
import { ASK_MODEL, eventually, HOLD, markup, useDashboard } from "../support/dashboard-on-git.js";
import { commitTwoTasks, FIRST_FILES, FIXED_ADD } from "../support/history-repo.js";
import { git } from "../support/repos.js";

const { stack, open, json, run, start } = await useDashboard();

const repo = stack.repo(FIRST_FILES);
const { add } = commitTwoTasks(repo);
const asks = (script) => `${ASK_MODEL}\n${script}; exit`;
const fix = `echo '${FIXED_ADD.trim()}' > calc.js`;
const hidden = { base: `${add}^`, tests_from: add, must_pass: ["adds two numbers"] };
const evaluation = await stack.client.runEvaluation({
  ...{ repo_path: repo, agent: ["shell"], model: ["small", "big"] },
  tasks: [
    { label: "Easy", task: asks(fix), ...hidden },
    { label: markup("hard"), task: asks(`[ $MODEL = small ] || ${fix}`), ...hidden },
  ],
});
const merged = await run(repo, "Write a changelog", asks("echo 1 > CHANGELOG.md"));
git(repo, "merge", "-q", merged.branch);
const escalates = `if [ $MODEL = big ]; then sed -i /^throw/d calc.js; else printf 'exports.half = (n) => n / 2;\\nthrow 1\\n' >> calc.js; fi`;
const repaired = await run(repo, "Add half", asks(escalates), {
  escalate: ["big"],
});
await stack.followUp(repaired, asks(`echo '// ${markup("line")}' >> test/zero.test.js; chmod +x calc.js`));
await run(repo, `Add a third ${markup("label")}`, asks("echo 'exports.third = (n) => n / 3;' >> calc.js"));
await run(repo, "Rewrite add", asks("echo 'exports.add = () => 0' > calc.js"));
const plan = await stack.call("delegate_batch", {
  ...{ repo_path: repo, agent: "shell", model: "small", integrate: true },
  tasks: [
    { label: "schema", task: asks("echo 1 > schema.sql") },
    { label: "export", task: asks("echo 1 > export.js"), needs: ["schema"] },
    { label: "import", task: asks("echo 1 > import.js"), needs: ["schema"] },
    { label: "manual", task: asks("echo 1 > manual.md"), needs: ["export", "import"] },
  ],
});
const running = await start(repo, "Speed up the parser", `echo began; ${HOLD}`);

/** By name: the page's address, text that it shows last, and a button to press. */
const PAGES = {
  review: ["", "Rewrite add"],
  start: ["", "Rewrite add", "Start a task"],
  live: ["live", "Speed up the parser"],
  task: [`task/${repaired.handle}`, markup("line")],
  change: [`task/${repaired.handle}`, markup("line"), "Ask for a change"],
  running: [`task/${running.handle}`, /^began$/, "Cancel task"],
  plans: ["plans", plan.batch_id],
  plan: [`plan/${plan.batch_id}`, "To merge it"],
  evaluations: ["evaluations", evaluation.evaluation_id],
  evaluation: [`evaluation/${evaluation.evaluation_id}`, "95% interval"],
  history: ["history", "Write a changelog"],
  usage: ["usage", "p95"],
  "sign-in": ["", "Rewrite add", "Sign out"],
};

/** Links within a sentence, and the lines of a diff, keep the height of their text. */
const findSmallControls = (page) =>
  page
    .locator(":is(button, select, summary, input:not([type=checkbox]), .switch, nav a):visible")
    .evaluateAll((all) =>
      all.flatMap((control) =>
        control.getBoundingClientRect().height < 44 && !control.closest(".diff") ? control.outerHTML.slice(0, 100) : [],
      ),
    );

test.each([
  ["desktop", { viewport: { width: 1280, height: 800 } }],
  ["phone", { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true, colorScheme: "dark" }],
])("on a %s, every page fits, and axe-core finds nothing", async (device, options) => {
  const { page, go } = await open("", options);
  const faults = [];
  for (const [name, [path, last, button]] of Object.entries(PAGES)) {
    await go(path);
    await page.getByText(last).first().waitFor({ state: "attached" });
    await eventually(() => page.getByText("Loading…").count()).toBe(0);
    if (button) await page.getByRole("button", { name: button }).first().click();
    const { SCREENSHOTS } = process.env;
    if (SCREENSHOTS) await page.screenshot({ path: join(SCREENSHOTS, `${device}-${name}.png`), fullPage: !button });
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    const found = [
      ...(await findAccessibilityFaults(page)),
      ...(width > options.viewport.width ? [`${width} px wide`] : []),
      ...(await page
        .locator("dialog")
        .evaluateAll((all) => all.flatMap((box) => (box.scrollWidth > box.clientWidth ? "the dialog overflows" : [])))),
      ...(options.isMobile ? await findSmallControls(page) : []),
    ];
    faults.push(...found.map((fault) => `${name}: ${fault}`));
    await page.keyboard.press("Escape");
  }
  expect(faults).toEqual([]);
  await page.goto("about:blank");
});

test("an evaluation's plot and table have the figures of the command line", async () => {
  const { pairs } = await json("eval", "report", evaluation.evaluation_id);
  const { page, card } = await open(PAGES.evaluation[0]);
  for (const { model, solved, tries, solved_rate, interval, per_solved } of pairs) {
    const [rate, low, high] = [solved_rate, ...interval].map((share) => `${Math.round(100 * share)}%`);
    await eventually(async () => (await cells(row(card("Scores"), model))).slice(1, 6)).toEqual([
      ...[`${solved}/${tries}`, rate, `${low} to ${high}`, `$${per_solved.cost_usd.toFixed(2)}`],
      per_solved.tokens.toLocaleString("en"),
    ]);
  }
  await shows(card("The cheapest way to solve the most"), "--model small --escalate big");

  // Read back from the picture, by its own axes.
  const plotted = await card("Solved against cost")
    .locator("svg")
    .evaluate((svg) => {
      const [first, last] = [...svg.querySelectorAll("g.grid")].filter((_, at) => at % 4 === 0);
      const tickOf = (grid) => ({ x: Number(grid.lastChild.getAttribute("x")), y: grid.firstChild.getBBox().y });
      const [from, to, most] = [tickOf(first), tickOf(last), Number(last.lastChild.textContent.slice(1))];
      const share = (y) => (y - from.y) / (to.y - from.y);
      return [...svg.querySelectorAll(".point")].reverse().map(({ children: [bar, { cx, cy }] }) => {
        const { y, height } = bar.getBBox();
        return [
          (most * (cx.baseVal.value - from.x)) / (to.x - from.x),
          ...[cy.baseVal.value, y + height, y].map(share),
        ];
      });
    });
  expect(plotted).toEqual(
    pairs.map(({ model, solved_rate, interval }) =>
      [{ small: 0.12, big: 0.67 }[model], solved_rate, ...interval].map((value) => expect.closeTo(value)),
    ),
  );
  await page.getByText("Every try (4)").click();
  await row(card("Scores"), markup("hard")).first().getByRole("link").click();
  await shows(card("Summary"), "This is a try of an evaluation");
});
