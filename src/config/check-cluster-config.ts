import { isContainerModel } from "./models.js";
import type { ConfigFile } from "./schema.js";
import type { YamlFile } from "./yaml-file.js";

const NO_HOST = "a cluster's pods see no host's folders";
export const NO_HOST_REPOS_REASON = `${NO_HOST}; clients upload their commits, or give repo_url`;

/** Refuses the keys that cannot work with `executor: kubernetes`. */
export function checkClusterConfig({ value, errorAt }: YamlFile<ConfigFile>): void {
  const refuseIf = (isSet: unknown, path: string[], reason: string): void => {
    if (isSet) throw errorAt({ path, problem: `cannot be set with executor: kubernetes, since ${reason}` });
  };
  refuseIf(value.repos_root, ["repos_root"], NO_HOST_REPOS_REASON);
  refuseIf(value.owner, ["owner"], "no step runs as a user of a host; leave it out");
  for (const [name, user] of Object.entries(value.users ?? {})) {
    const reason = `${NO_HOST}; leave out uid, gid and repos_root, and ${name} can upload or give repo_url`;
    refuseIf(user.repos_root.length, ["users", name, "repos_root"], reason);
  }
  refuseIf(value.python_env_roots.length, ["python_env_roots"], `${NO_HOST}; set-up installs a project's dependencies`);
  refuseIf(value.skills_dir, ["skills_dir"], `${NO_HOST}; commit the skills to the repositories`);
  refuseIf(value.agents.antigravity?.binary, ["agents", "antigravity", "binary"], `${NO_HOST}; use another agent`);
  refuseIf(value.sandbox.runtime, ["sandbox", "runtime"], "it names a runtime of Docker; set kubernetes.runtime_class");
  refuseIf(value.gpus, ["gpus"], "the cluster gives GPUs to the pods of model servers; leave it out");
  for (const [name, model] of Object.entries(value.models)) {
    if (!isContainerModel(model)) continue;
    const problem = `cannot be ${model.backend} with executor: kubernetes, since agentbox starts no model server in a cluster; run it as a Deployment, and use backend: openai with its endpoint and local: true`;
    throw errorAt({ path: ["models", name, "backend"], problem });
  }
  if (value.kubernetes.probe_port === value.kubernetes.gateway_port) {
    const problem = "must differ from gateway_port, since runs may reach only that one";
    throw errorAt({ path: ["kubernetes", "probe_port"], problem });
  }
}
