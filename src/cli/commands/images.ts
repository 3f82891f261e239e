import type { Command } from "commander";
import { hasConfig } from "../../client/data-dir.js";
import { loadConfig } from "../../config/load.js";
import { buildImages } from "../../launcher/executors/docker/images/build-images.js";
import { globalsOf, report } from "../command.js";
import { note } from "../output.js";

export function define(command: Command): void {
  command.action(async () => {
    const flag = globalsOf(command).config;
    const config = hasConfig(flag, process.env) ? loadConfig(flag) : undefined;
    const images = await buildImages(config, note);
    const lines = images.map(({ tag, built }) => `${tag} ${built ? "was built" : "is up to date"}.`);
    report(command, { images }, lines.join("\n"));
  });
}
