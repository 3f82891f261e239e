/** A mistake in a benchmark's arguments, which is shown without a stack trace. */
export class UsageError extends Error {}
