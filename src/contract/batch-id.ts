/** No handle has this form, so one argument can name either a task or a batch. */
export const isBatchId = (name: string): boolean => /^batch-[0-9a-f]{12}$/i.test(name);
