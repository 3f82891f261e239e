import type { SetupStep } from "../contract/internal/environment-api.js";
import type { DetectedSetup } from "./detect-setup.js";
import { MAKE_VENV, PIP_INSTALL } from "./python-common.js";

/** An older pip ignores the date, also in this command. It has to do for a Python that the newer one does not run on. */
const UPGRADE_PIP = `{ ${PIP_INSTALL} --quiet 'pip>=26' || true; }`;

/** Whether a date can change what is installed. Go and Maven name exact versions, and Cargo takes no date. */
export function supportsInstallCutoff({ projects }: DetectedSetup): boolean {
  return projects.some(({ ecosystem }) => ["node", "python"].includes(ecosystem.language));
}

/** The step, with npm, pip and uv told to ignore the versions that were published after `date`. */
export function withInstallCutoff(step: SetupStep, date: string): SetupStep {
  const moment = new Date(date).toISOString().replace(/\.\d+/, "");
  const variables = ["npm_config_before", "PIP_UPLOADED_PRIOR_TO", "UV_EXCLUDE_NEWER"].map(
    (name) => `${name}=${moment}`,
  );
  const command = step.command.replace(new RegExp(`^${MAKE_VENV}[^&]*&& `), (venv) => `${venv}${UPGRADE_PIP} && `);
  return { ...step, command: `export ${variables.join(" ")}\n${command}` };
}
