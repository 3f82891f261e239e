import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { shellQuote } from "../../../dist/util/shell-quote.js";
import { freePort } from "../../support/http.js";
import { CACHE_DIR, say } from "./cache.js";
import { eventually, runOnHost } from "./host.js";
import { imagesDisk } from "./images-disk.js";
import { type Machine, startQemu } from "./qemu.js";
import { makeFileSystem, systemDisk } from "./system-disk.js";

export interface GuestOptions {
  /** Tags of the host's Docker engine, which the guest's then has too. */
  images?: string[];
  memory?: string;
  /** Folders of the host, by their path in the guest. Each is copied to a disk, which is quicker than `copyIn`. */
  folders?: Record<string, string>;
  /** Files from `makeFileSystem`, by their path in the guest. They stay as they are. */
  disks?: Record<string, string>;
  /** Units of systemd that are not to start. */
  maskedUnits?: string[];
  /** SELinux with Debian's policy, in place of AppArmor. It is permissive until `setenforce 1`. */
  selinux?: boolean;
}

export interface RunOptions {
  /** Root, unless this is given. The command starts in that user's home. */
  user?: string;
  input?: string | Readable;
}

const SSH_CONFIG = (dir: string, port: number) => `Host guest
  HostName 127.0.0.1
  Port ${port}
  User root
  IdentityFile ${dir}/key
  IdentitiesOnly yes
  IdentityAgent none
  BatchMode yes
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel ERROR
  ConnectTimeout 20
  ControlPath ${dir}/ssh.sock
  ControlPersist yes
`;

const isRunning = (child?: ChildProcess) => child?.exitCode === null && child.signalCode === null;

/** A throwaway Debian machine in QEMU. */
export class Guest {
  #qemu?: ChildProcess;
  #forwards: string[][] = [];

  private constructor(readonly machine: Machine) {}

  /** A guest that another process has booted, and will close. */
  static attach(machine: Machine): Guest {
    return new Guest(machine);
  }

  static async boot(options: GuestOptions = {}): Promise<Guest> {
    const { images, memory = "4G", folders = {}, disks = {}, maskedUnits = [], selinux = false } = options;
    const system = await systemDisk({ selinux });
    const dir = fs.mkdtempSync(join(CACHE_DIR, "guest-"));
    const guest = new Guest({ dir, memory, maskedUnits, selinux, sshPort: await freePort(), disks: {} });
    try {
      // Links, so that the guest outlives its entries in the cache.
      for (const name of ["kernel", "initrd", "key"]) fs.linkSync(join(system, name), join(dir, name));
      await guest.#addDisk("/", (file) => fs.linkSync(join(system, "root.img"), file));
      if (images) await guest.#addDisk("/var/lib/docker", async (file) => fs.linkSync(await imagesDisk(images), file));
      for (const [path, from] of Object.entries(disks)) await guest.#addDisk(path, (file) => fs.linkSync(from, file));
      for (const [path, from] of Object.entries(folders))
        await guest.#addDisk(path, (file) => makeFileSystem(from, file));
      fs.writeFileSync(join(dir, "ssh_config"), SSH_CONFIG(dir, guest.machine.sshPort));
      await guest.powerOn();
      return guest;
    } catch (error) {
      await guest.close();
      throw error;
    }
  }

  /** The guest writes to an overlay, so the raw file that `make` gives stays as it is. */
  async #addDisk(mountPoint: string, make: (file: string) => unknown): Promise<void> {
    const { dir, disks } = this.machine;
    const name = `disk-${Object.keys(disks).length}`;
    await make(join(dir, `${name}.img`));
    disks[mountPoint] = `${name}.qcow2`;
    await runOnHost("qemu-img", [
      "create",
      "-f",
      "qcow2",
      "-b",
      `${name}.img`,
      "-F",
      "raw",
      join(dir, `${name}.qcow2`),
    ]);
  }

  /** The arguments with which `ssh` reaches this guest. */
  get sshArgs(): string[] {
    return ["-F", join(this.machine.dir, "ssh_config"), "guest"];
  }

  /** Resolves once systemd has started all that it starts at boot. */
  async powerOn(): Promise<void> {
    const startedAt = Date.now();
    this.#qemu = startQemu(this.machine);
    // The connection stays open in the background, and every later command shares it.
    const connect = async () => {
      if (!isRunning(this.#qemu)) throw new Error("QEMU has exited.");
      fs.rmSync(join(this.machine.dir, "ssh.sock"), { force: true });
      const ssh = spawn("ssh", ["-M", ...this.#forwards.flat(), ...this.sshArgs, "true"], { stdio: "ignore" });
      return (await once(ssh, "exit"))[0] === 0;
    };
    await eventually("the guest's sshd", connect).catch((error) => {
      const printed = fs.readFileSync(join(this.machine.dir, "console.log"), { encoding: "utf8", flag: "a+" });
      throw new Error(`${error.message} The console ends with:\n${printed.slice(-3000)}`);
    });
    // A unit that has failed is for the scenario to judge.
    await this.tryRun("systemctl is-system-running --wait");
    say(`booted in ${Math.round((Date.now() - startedAt) / 1000)} s; to look inside: ssh ${this.sshArgs.join(" ")}`);
  }

  /** Runs a bash script, which stops at its first failure. */
  async tryRun(script: string, { user, input = "" }: RunOptions = {}) {
    const shell = `bash -euo pipefail -c ${shellQuote(script)}`;
    const become = `cd ~${user} && setpriv --reuid=${user} --regid=${user} --init-groups --reset-env `;
    const ssh = spawn("ssh", [...this.sshArgs, user ? become + shell : shell]);
    (typeof input === "string" ? Readable.from([input]) : input).pipe(ssh.stdin).on("error", () => {});
    const [stdout, stderr, [code]] = await Promise.all([text(ssh.stdout), text(ssh.stderr), once(ssh, "exit")]);
    return { code: code as number, stdout, stderr };
  }

  /** Gives the script's output without its last line break, and throws if it fails. */
  async run(script: string, options: RunOptions = {}): Promise<string> {
    const { code, stdout, stderr } = await this.tryRun(script, options);
    if (code !== 0) throw new Error(`This ended with ${code} in the guest:\n${script}\n\n${stdout}${stderr}`);
    return stdout.replace(/\n$/, "");
  }

  async writeFile(path: string, content: string, { user }: RunOptions = {}): Promise<void> {
    await this.run(`mkdir -p ${shellQuote(dirname(path))}; cat >${shellQuote(path)}`, { user, input: content });
  }

  /** Copies a file or a folder of the host into a folder of the guest. */
  async copyIn(path: string, folder: string, { user }: RunOptions = {}): Promise<void> {
    const tar = spawn("tar", ["-cC", dirname(path), basename(path)], { stdio: ["ignore", "pipe", "inherit"] });
    const unpack = `mkdir -p ${shellQuote(folder)}; tar --no-same-owner -xC ${shellQuote(folder)}`;
    const [[code]] = await Promise.all([once(tar, "exit"), this.run(unpack, { user, input: tar.stdout })]);
    if (code !== 0) throw new Error(`${path} could not be read.`);
  }

  /** A server on the host's loopback answers at the same port of the guest's, also after a reboot. */
  reachHostPort(port: number | string): Promise<void> {
    return this.#forward("-R", `127.0.0.1:${port}:127.0.0.1:${port}`);
  }

  /** Gives a port of the host's loopback that leads to this one of the guest's, or of an address in it. */
  async reachGuestPort(port: number, { address = "127.0.0.1", hostPort = 0 } = {}): Promise<number> {
    hostPort ||= await freePort();
    await this.#forward("-L", `127.0.0.1:${hostPort}:${address}:${port}`);
    return hostPort;
  }

  async #forward(...forward: string[]): Promise<void> {
    await runOnHost("ssh", ["-O", "forward", ...forward, ...this.sshArgs]);
    this.#forwards.push(forward);
  }

  async reboot(): Promise<void> {
    // The connection may end before the command does.
    await this.tryRun("systemctl reboot");
    await eventually("the guest to shut down", () => !isRunning(this.#qemu));
    await this.powerOn();
  }

  /** Stops the machine at once, and loses all that was only in its memory. */
  async cutPower(): Promise<void> {
    if (this.#qemu && isRunning(this.#qemu)) await Promise.all([once(this.#qemu, "exit"), this.#qemu.kill("SIGKILL")]);
  }

  async close(): Promise<void> {
    await this.cutPower();
    fs.rmSync(this.machine.dir, { recursive: true, force: true });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
