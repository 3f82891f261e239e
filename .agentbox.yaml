# The tests that need no Docker engine. Some run the compiled code, so the branch is built first.
checks: npm run build && npx vitest run --project unit --project git
