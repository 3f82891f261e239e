import type { VNode } from "preact";
import { looksLikeGitUrl } from "../../contract/git-url.js";
import type { DashboardApi } from "../data/api.js";
import { goTo, linkToTaskOrBatch } from "../data/route.js";
import { useApiCall } from "../data/use-loaded-data.js";
import { ActionButton, type FormValues } from "./action-dialog.js";
import { ChoiceField, ModelField, PromptField, TextField } from "./fields.js";

async function start(api: DashboardApi, values: FormValues, idempotency_key: string): Promise<void> {
  const { repo = "", prompt, label, agent = "claude", model, checks, repair } = values;
  const place = looksLikeGitUrl(repo) ? { repo_url: repo } : { repo_path: repo };
  const options = { label, agent, model, checks, repair: repair === undefined ? undefined : Number(repair) };
  const { handle } = await api("dispatch_start", { ...place, prompt, ...options, idempotency_key });
  goTo(linkToTaskOrBatch(handle));
}

function AgentField(): VNode {
  const { agents = [] } = useApiCall("dispatch_options", {}).data ?? {};
  const choices = agents.flatMap(({ agent, available }) => (available && agent !== "claude" ? agent : []));
  return <ChoiceField name="agent" label="Agent" usual="claude" choices={choices} />;
}

export function StartTaskButton({ repositories }: { repositories: string[] }): VNode {
  return (
    <ActionButton label="Start a task" title="Start a task" confirm="Start" tone="primary" act={start}>
      <TextField
        name="repo"
        label="Repository"
        hint="A path on the host, or a git URL"
        required
        suggestions={repositories}
      />
      <PromptField name="prompt" label="What should the agent do?" required />
      <div class="filters">
        <TextField name="label" label="Label" />
        <TextField name="checks" label="Checks" hint="The project's own" suggestions={["auto"]} />
        <ChoiceField name="repair" label="Repairs" usual="0" choices={["1", "2", "3"]} />
        <AgentField />
        <ModelField usual="Your default" />
      </div>
    </ActionButton>
  );
}
