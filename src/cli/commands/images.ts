import type { Command } from "commander";
import { hasConfig } from "../../client/find-data-dir.js";
import { loadConfig } from "../../config/load.js";
import { buildImages } from "../../launcher/executors/docker/images/build-images.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { printToStderr } from "../output.js";

export default function defineImagesBuildCommand(command: Command): void {
  command.action(async () => {
    const flag = readGlobalFlags(command).config;
    const config = hasConfig(flag, process.env) ? loadConfig(flag) : undefined;
    const images = await buildImages(config, printToStderr);
    const lines = images.map(({ tag, built }) => `${tag} ${built ? "was built" : "is up to date"}.`);
    printResult(command, { images }, lines.join("\n"));
  });
}
