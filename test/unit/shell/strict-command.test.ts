import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { toStrictBashScript } from "../../../src/shell/strict-command.js";
import { writeFiles } from "../../support/repos.js";

const dir = mkdtempSync(join(tmpdir(), "agentbox-shell-"));
afterAll(() => rmSync(dir, { recursive: true, force: true }));
writeFiles(dir, {
  "test.sh": "echo ok so far; exit 3",
  "lint.sh": "echo ok",
  "long-test.sh": "seq 100000; exit 3",
  "lenient.sh": "false\nfalse | true\necho ok",
  "strict.sh": "set -e\nfalse\necho ok",
  "src/a.txt": "TODO\n",
});

function run(command, ...flags) {
  return new Promise((resolve) => {
    const options = { cwd: dir, env: { PATH: process.env.PATH } };
    const child = execFile(
      "bash",
      ["--norc", ...flags, "-c", "--", toStrictBashScript(command)],
      options,
      (_, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin.end();
  });
}

describe("a check's command", () => {
  test.each([
    ["sh test.sh\nsh lint.sh", 3],
    ["sh test.sh; sh lint.sh # both", 3],
    ["sh test.sh\r\nsh lint.sh\r\n", 3],
    ["sh test.sh && echo fine\ntrue", 3],
    ["cd missing && true\ntrue", 1],
    ["! grep -rq TODO src\ntrue", 1],
    ["(cd src; false); true", 1],
    ["(false; true) && true", 1],
    ["{ sh test.sh; true; } >/dev/null", 3],
    ["{ sh test.sh; true; } || exit 1", 3],
    ["(sh test.sh; true) || bad=4; exit $bad", 4],
    ["sh test.sh | tail", 3],
    ["sh test.sh 2>&1 | tee /dev/null\ntrue", 3],
    ["sh test.sh |& cat | cat", 3],
    ["sh test.sh |\n  # why\n  tail", 3],
    ["time sh test.sh | tail", 3],
    ["sh test.sh | grep -q ok", 3],
    ["sh long-test.sh | head -1", 3],
    ["(seq 100000; exit 3) | grep -q 5", 3],
    ["{ sh test.sh; true; } 2>&1 | tee /dev/null", 3],
    ["true | sh test.sh | cat", 3],
    ["true | (exit 241)", 1],
    ["(exit 241) | cat", 241],
    ["yes | grep -q -m1 y | false", 1],
    ["echo a | grep b", 1],
    ["yes | sh test.sh | tail", 3],
    ["sh test.sh | tail || exit 4", 4],
    ["sh test.sh | tail && true", 3],
    ["! sh test.sh | grep -q FAIL", 1],
    ["! sh lint.sh | grep -q ok", 1],
    ["! echo junk | grep -q junk\ntrue", 1],
    ["if ! sh test.sh | tee /dev/null; then exit 4; fi", 4],
    ["if sh test.sh | grep -q ok; then exit 4; fi", 4],
    ["sh test.sh | grep -q ok && exit 4\ntrue", 4],
    ["if true; then false; true; fi", 1],
    ["case a in a) false; true;; esac", 1],
    ["for f in test lint; do sh $f.sh; done", 3],
    ["printf 'test\\nlint\\n' | while read -r f; do sh $f.sh; done", 3],
    ["while read -r f; do :; done <missing\ntrue", 1],
    ["for i in 1 2; do sh test.sh && break; done\ntrue", 3],
    ["f() { false; true; }; f; true", 1],
    ["f() { false; true; }; g() { f; true; }; g", 1],
    ["f() { sh test.sh; true; }; if ! f; then exit 4; fi", 4],
    ["f() { [ -f missing ] && true; }; f", 1],
    ["[ -f test.sh ] && sh test.sh\ntrue", 3],
    ["for f in test lint; do [ -f $f.sh ] && sh $f.sh; done", 3],
    ["[ -f missing ] && sh lint.sh", 1],
    ["[ -f missing ] && [ -f test.sh ]\ntrue", 1],
    ["test -f missing && grep -q ok missing\ntrue", 1],
    ['test "$(echo 3)" = 4 && echo ok\ntrue', 1],
    ["grep -rq TODO src && { echo found; false; }\ntrue", 1],
    ["((1 == 2))\ntrue", 1],
    ["out=$(sh test.sh)\ntrue", 3],
    ['out="$(sh test.sh | tail)"', 3],
    ['sh test.sh\necho "exit $?"', 3],
    ["sh test.sh; rc=$?; echo $rc", 3],
    ["sh test.sh | tail; rc=$?; true; exit $rc", 3],
    ["sh test.sh\nexit 0", 3],
    ["sh test.sh & sh lint.sh & wait", 3],
    ["sh test.sh & wait $!\ntrue", 3],
    ["sh test.sh & a=$!; sh lint.sh & b=$!; wait $a $b", 3],
    [`for f in test lint; do sh $f.sh & pids+=($!); done; wait "\${pids[@]}"`, 3],
    ["sh test.sh\ntrap 'code=$?; exit $code' EXIT\nsh lint.sh", 3],
    ["sh test.sh\nsh -c 'sh lint.sh; exit $?'", 3],
    ["sh <<'EOF'\nexit 3\nEOF\ntrue", 3],
    ["sh <<EOF | cat\nexit 3\nEOF", 3],
    ["set +e; false; set -e; sh test.sh && true; true", 3],
    ["(set +e); false; true", 1],
    [". ./strict.sh\ntrue", 1],
    ["trap 'echo bye' EXIT; false; true", 1],
    ["no-such-program\ntrue", 127],
    ["echo 'é😀'; false; true", 1],
    ["true\nif", 2],
  ])("fails: %j", async (command, code) => {
    expect(await run(command)).toMatchObject({ code });
  });

  test.each([
    "sh lint.sh | grep -q ok",
    "yes | head -1",
    "seq 1000000 | grep -q 5",
    "while true; do echo ok; sleep 0.01; done | grep -q ok",
    "f() { sh lint.sh; true; }; export -f f; bash -c f",
    "set -E; trap 'exit 9' ERR; IFS=; true & true & wait; seq 100000 | head -1",
    "cat /dev/zero | tr '\\0' a | head -c 8",
    `python3 -c 'print("ok", flush=True); print("x" * 300000)' | grep -q ok`,
    `python3 -c 'while True: print("ok" * 9999)' | grep -q ok`,
    `node -e 'for (;;) try { fs.writeSync(1, "ok\\n".repeat(9999)) } catch (e) { if (e.code != "EAGAIN") throw e }' | grep -q ok`,
    "sh test.sh || true\ntrue",
    "sh test.sh | tail || echo allowed",
    "{ sh test.sh || true; } | grep -q ok",
    "{ false; x=1; } || true; [ $x = 1 ]",
    "if false; then false; elif sh test.sh; then false; fi; while false; do :; done; until true; do :; done; true",
    "if sh test.sh | grep -q ok; then :; else exit 1; fi",
    "! ls | grep -q junk\ntrue",
    "! ls *.orig 2>/dev/null | grep -q .",
    "! sh lint.sh | grep -q FAIL",
    "! sh test.sh\ntrue",
    'test -z "$(echo vendor | grep -v vendor)"\ntrue',
    'bad=$(echo vendor | grep -v vendor)\ntest -z "$bad"',
    "n=$(ls *.orig 2>/dev/null | wc -l); [ $n = 0 ]",
    "grep -r FIXME src | wc -l | grep -qx 0",
    "sh lint.sh | grep -v ok | tail",
    "[ -f .env ] && . ./.env\ntrue",
    "[[ -n $UNSET ]] && echo verbose; command -v no-such-program >/dev/null && no-such-program; true",
    "if true; then [ -f .env ] && . ./.env; fi\n([ -f .env ] && . ./.env)\ntrue",
    "for f in test.sh missing; do [ -f $f ] && cat $f; done; true",
    "load() { [ -f .env ] && . ./.env; }; load; true",
    "has() { [ -f $1 ] && true; }; has test.sh; if has missing; then exit 1; fi",
    "grep -rq FIXME src && exit 1\ntrue",
    "grep -rq FIXME src && { echo found; exit 1; }\ntrue",
    "die() { echo $1; exit 1; }; grep -rq FIXME src && die found; true",
    "grep -rq FIXME src && bad=1; [ -z $bad ]",
    "for i in 1 2; do ls missing$i 2>&- && break; true; done; true",
    "set +e\nfalse\ntrue",
    "set +o pipefail; false | true",
    "set -euo pipefail; seq 100000 | grep -q 5; [ -f .env ] && . ./.env; yes | head -1; true",
    "sh test.sh; [ $? -eq 3 ]",
    "sh test.sh\nif [ $? -ne 3 ]; then exit 1; fi",
    "sh test.sh; case $? in 3) ;; *) exit 1;; esac",
    'sh test.sh; rc=$?; echo "$rc"; ((rc == 3))',
    `sh test.sh | cat; test "\${PIPESTATUS[0]}" = 3`,
    "i=0; ((i++)); let j=0; read -r -d '' text <<EOF\nfalse\nEOF\n[ $text = false ]",
    "cat <<-EOF | grep -q 'a | b; c'\n\ta | b; c\n\tEOF\ntrue",
    "echo x | cat - /dev/fd/3 3<<EOF && true\n)\nEOF\ntrue",
    "test a \\\n  = a &&\n  true # a; comment | here\n\n# false\ntrue;",
    "true\r\ntest a = \\\r\n a\r\n",
    "f() { false; true; }; f || exit 0; exit 1",
    "ready() { false; true; }; if ready; then :; else exit 1; fi",
    "stop() { false; echo; }; trap stop EXIT; true",
    "sleep 60 & pid=$!\ntrue\nkill $pid\nwait $pid\nkill $pid 2>&-\ntrue",
    "false &\ntrue",
    "true & true & wait; true",
    "true & a=$!; true & b=$!; wait $a $b; wait $unset",
    "sh lenient.sh; bash lenient.sh | grep -q ok; . ./lenient.sh; bash -c 'false; true'",
    "cd src; x=1; ls ../src; [ $_$x = ../src1 ]; [ -f a.txt ]",
    "shopt -s lastpipe; echo a | read -r x; [ $x = a ]",
  ])("passes: %j", async (command) => {
    expect(await run(command)).toMatchObject({ code: 0 });
  });

  test("stops at the line that failed, and names it", async () => {
    expect(await run("echo one\n\n! grep -rq TODO src\necho two")).toEqual({
      code: 1,
      stdout: "one\n",
      stderr: "[agentbox] Line 3 failed with exit code 1.\n",
    });
  });

  test("follows the same rule under the -e of a set-up", async () => {
    expect(await run("cd missing && true\ntrue", "-e")).toMatchObject({ code: 1 });
    expect(await run("sh test.sh | tail\ntrue", "-e")).toMatchObject({ code: 3 });
    expect(await run("[ -f .env ] && . ./.env\nyes | head -1\ntrue", "-e")).toMatchObject({ code: 0 });
  });

  test("still fits in one argument if it has thousands of commands", async () => {
    expect(await run(`${":;".repeat(7000)} false; true`)).toMatchObject({ code: 1 });
  });

  test("is left as it is if its exit code already tells all", () => {
    const command = "(cd api && go test ./...) && npm test";
    expect(toStrictBashScript(command)).toBe(command);
  });
});
