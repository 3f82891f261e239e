import { AgentboxError } from "../errors.js";

interface BranchOrHandle {
  branch?: string | undefined;
  handle?: string | undefined;
}

export type RequestWithBranch<Request extends BranchOrHandle> = Request & { branch: string };

/** What a check or a cleanup names. A caller may give both, if the branch is that task's. */
function findNamedBranch({ branch, handle }: BranchOrHandle): string | undefined {
  if (branch === undefined || handle === undefined) return branch ?? handle;
  return String(branch).includes(handle) ? branch : undefined;
}

export const identifiesOneBranch = (request: BranchOrHandle): boolean => findNamedBranch(request) !== undefined;

/** The request with what it names as `branch`, which takes a handle too. */
export function normaliseBranchOrHandle<Request extends BranchOrHandle>(request: Request): RequestWithBranch<Request> {
  const branch = findNamedBranch(request);
  if (branch !== undefined) return { ...request, handle: undefined, branch };
  const sentence =
    request.branch === undefined
      ? "branch or handle is required."
      : `${request.branch} is not a branch of the task ${request.handle}; give only one of branch and handle.`;
  throw new AgentboxError("invalid_request", sentence);
}
