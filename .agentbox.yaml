# The tests that need no Docker engine; some run the compiled code, which no set-up keeps.
# Those of `agentbox init` cannot run here, since it refuses the sandbox's uid as an owner.
checks: npm run build && npx vitest run --project unit --exclude 'test/unit/cli/init*.test.ts'
