import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { findHostAptMirror } from "../../../dist/launcher/executors/docker/images/debian-image.js";
import { cached, say } from "./cache.js";
import { runOnHost } from "./host.js";

/** Debian's next release, `forky`, has a later Docker, systemd and Node.js. */
export const SUITE = process.env.AGENTBOX_GUEST_SUITE || "trixie";
const PACKAGES = fs
  .readFileSync(new URL("packages.txt", import.meta.url), "utf8")
  .trim()
  .split("\n");
const SELINUX_PACKAGES = ["policycoreutils", "selinux-policy-default"];
const SELINUX_FILE_CONTEXTS = "/etc/selinux/default/contexts/files/file_contexts";
/** An ordinary account that may use sudo. */
export const OPERATOR = { name: "alice", uid: 1000, home: "/home/alice" };

const FILES = {
  "etc/fstab": "/dev/vda / ext4 defaults 0 1\n",
  "etc/hostname": "guest\n",
  "etc/hosts": "127.0.0.1 localhost guest\n::1 localhost\n",
  "etc/resolv.conf": "",
  // Without one, systemd takes each boot for the first and asks questions.
  "etc/machine-id": `${"a6".repeat(16)}\n`,
  "etc/systemd/network/10-qemu.network": "[Match]\nName=en*\n\n[Network]\nAddress=10.0.2.15/24\n",
  // Without PAM, the connection is in no login session. So it and its forwarded ports last to the end of a shutdown.
  "etc/ssh/sshd_config.d/tests.conf": "UsePAM no\nPasswordAuthentication no\nMaxSessions 100\n",
  "etc/sudoers.d/operator": `${OPERATOR.name} ALL=(ALL) NOPASSWD: ALL\n`,
};
/** These do nothing for a test, and each takes an emulated guest seconds. */
const MASKED_UNITS = [
  ...["apt-daily", "apt-daily-upgrade", "dpkg-db-backup", "e2scrub_all", "fstrim"].map((name) => `${name}.timer`),
  ...["getty@", "serial-getty@", "getty-static", "modprobe@", "ldconfig", "e2scrub_reap"].map(
    (name) => `${name}.service`,
  ),
  ...["binfmt", "pstore", "journal-catalog-update", "hwdb-update"].map((name) => `systemd-${name}.service`),
];
/** The other hundred are for desktop programs that are not installed. Docker loads its own profile. */
const APPARMOR_PROFILES = ["runc", "unprivileged_userns"];

/** A folder with `root.tar`: Debian as its packages leave it. */
function installPackages(packages: string[]): Promise<string> {
  return cached("packages", [SUITE, packages], async (dir) => {
    say(`installing Debian ${SUITE} from its packages`);
    const mirror = await findHostAptMirror();
    const leftOut = ["doc", "info", "locale", "man"].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`);
    // A host whose mirror is a snapshot says so to its own apt.
    const expiry = (await runOnHost("apt-config", ["dump", "Acquire::Check-Valid-Until"])).trim();
    const options = ["--variant=apt", `--include=${packages}`, "--dpkgopt=force-unsafe-io", ...leftOut];
    if (expiry) options.push(`--aptopt=${expiry}`);
    await runOnHost("mmdebstrap", [...options, SUITE, join(dir, "root.tar"), ...(mirror ? [mirror] : [])]);
  });
}

async function configure(root: string, publicKey: string): Promise<void> {
  for (const [path, text] of Object.entries({ ...FILES, "root/.ssh/authorized_keys": publicKey })) {
    fs.mkdirSync(dirname(join(root, path)), { recursive: true });
    // An absolute link would lead to the host's own file.
    fs.rmSync(join(root, path), { force: true });
    fs.writeFileSync(join(root, path), text);
  }
  const units = join(root, "etc/systemd/system");
  for (const unit of MASKED_UNITS) fs.symlinkSync("/dev/null", join(units, unit));
  for (const entry of fs.readdirSync(join(root, "etc/apparmor.d"), { withFileTypes: true })) {
    if (entry.isFile() && !APPARMOR_PROFILES.includes(entry.name)) fs.rmSync(join(entry.parentPath, entry.name));
  }
  const networkd = "systemd-networkd.service";
  fs.symlinkSync(`/usr/lib/systemd/system/${networkd}`, join(units, "multi-user.target.wants", networkd));
  const account = ["--create-home", "--shell=/bin/bash", `--uid=${OPERATOR.uid}`, OPERATOR.name];
  await runOnHost("chroot", [root, "useradd", ...account]);
}

/** An ext4 file system with a folder's files. It is sparse, and made without mounting it. */
export const makeFileSystem = (from: string, image: string) =>
  runOnHost("mke2fs", ["-q", "-t", "ext4", "-E", "assume_storage_prezeroed=1", "-d", from, image, "40G"]);

/** A folder with the guest's `root.img`, `kernel` and `initrd`, and the `key` that logs in to it. */
export function systemDisk({ selinux = false } = {}): Promise<string> {
  const packages = selinux ? [...PACKAGES, ...SELINUX_PACKAGES] : PACKAGES;
  return cached("system", [SUITE, packages, FILES, MASKED_UNITS, APPARMOR_PROFILES, OPERATOR], async (dir) => {
    if (process.getuid?.() !== 0) throw new Error("Only root can build the guest's disk.");
    const archive = join(await installPackages(packages), "root.tar");
    say("making the guest's disk");
    const root = join(dir, "root");
    fs.mkdirSync(root);
    await runOnHost("tar", ["--extract", "--numeric-owner", "--xattrs", "--file", archive, "--directory", root]);
    await runOnHost("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", join(dir, "key")]);
    await configure(root, fs.readFileSync(join(dir, "key.pub"), "utf8"));
    if (selinux) await runOnHost("chroot", [root, "setfiles", "-m", "-F", SELINUX_FILE_CONTEXTS, "/"]);
    fs.copyFileSync(join(root, "vmlinuz"), join(dir, "kernel"));
    fs.copyFileSync(join(root, "initrd.img"), join(dir, "initrd"));
    await makeFileSystem(root, join(dir, "root.img"));
    fs.rmSync(root, { recursive: true });
  });
}
