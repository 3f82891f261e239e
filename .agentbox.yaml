# The tests that need no Docker engine; some run the compiled code, which no set-up keeps.
checks: npm run build && npx vitest run --project unit
