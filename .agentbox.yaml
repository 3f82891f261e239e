# The tests that need no Docker engine. They run the compiled code too, which no set-up keeps.
checks: npm run build && npx vitest run --project unit
