import { copyFileSync, existsSync, linkSync, lstatSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";

/** An index comes after its pack, since git takes a pack for whole once it sees that. */
export function listPackFiles(dir: string): string[] {
  const names = readdirSync(dir).filter((name) => /^pack-[0-9a-f]+\.(pack|idx)$/.test(name));
  return names.sort((a, b) => Number(a.endsWith(".idx")) - Number(b.endsWith(".idx")));
}

/** Gives one pack folder the packs of another, and says how large they are. A pack never changes, so a link will do. */
export function linkPacks(from: string, to: string): number {
  let bytes = 0;
  for (const name of listPackFiles(from)) {
    const [source, target] = [join(from, name), join(to, name)];
    const stats = lstatSync(source);
    if (!stats.isFile()) continue;
    bytes += stats.size;
    if (existsSync(target)) continue;
    try {
      linkSync(source, target);
    } catch {
      copyFileSync(source, `${target}.part`);
      renameSync(`${target}.part`, target);
    }
  }
  return bytes;
}
