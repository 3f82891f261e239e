import { dataDirLayout } from "../../config/data-dir-layout.js";
import { loadConfig } from "../../config/load.js";
import { modelSecretEnvNames } from "../../config/models.js";
import { registryLoginSources } from "../../config/setup-and-registries.js";
import { gatewaySecretEnvNames } from "../../config/user-and-model-lookup.js";
import { buildImages } from "../../launcher/executors/docker/images/build-images.js";
import { prepareFolders } from "../../service/start-service.js";
import { printToStderr } from "../output.js";
import { INSTALL_HELM_CHART_ADVICE, refuseInCluster } from "../refuse-in-cluster.js";
import { alreadyRunningError, findSupervisorPid } from "./pid-file.js";

/** All that the supervisor needs to know of the config. */
export interface SupervisorSettings {
  configFile: string;
  dataDir: string;
  keyVariables: string[];
}

/** Checks the config, the data folder and the engine, and builds the images that are missing. */
export async function prepareToStart(configFlag: string | undefined): Promise<SupervisorSettings> {
  const config = loadConfig(configFlag);
  refuseInCluster(config, "up", INSTALL_HELM_CHART_ADVICE);
  prepareFolders(dataDirLayout(config.data_dir), "server");
  if (findSupervisorPid(config.data_dir)) throw alreadyRunningError(config.data_dir);

  await buildImages(config, printToStderr);

  const warnIfUnset = (variable: string, work: string): void => {
    if (!process.env[variable]) printToStderr(`Warning: ${variable} is not set, so ${work} will fail.`);
  };
  for (const [name, model] of Object.entries(config.models))
    for (const variable of modelSecretEnvNames(model)) warnIfUnset(variable, `tasks on the model ${name}`);
  for (const [name, variable] of registryLoginSources(config.setup.registries, "variable"))
    warnIfUnset(variable, `installs from the registry ${name}`);
  for (const [name, variable] of registryLoginSources(config.remotes, "variable"))
    warnIfUnset(variable, `tasks on the remote ${name}`);
  return { configFile: config.file, dataDir: config.data_dir, keyVariables: gatewaySecretEnvNames(config) };
}
