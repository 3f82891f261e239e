import { containerName, LABEL } from "../specs/identity.js";
import { Connection, tolerating } from "./connection.js";

/** `built`: this installation made the image, and so may remove it. `used`: it needs the image, so nobody may. */
export type MarkKind = "built" | "used";

export interface Mark {
  volume: string;
  instance: string;
  tag: string;
  kind: string;
  /** Epoch milliseconds. */
  at: number;
}

const ROLE = "image-mark";
const MARK = { tag: "agentbox.image", kind: "agentbox.mark", at: "agentbox.marked_at" } as const;

/**
 * What installations say to each other about images. Two of one version share their tags, and the engine is all that
 * they have in common, so a mark is an empty volume with labels.
 */
export class ImageMarks {
  readonly #connection = new Connection();
  readonly #dataDir: string;

  constructor(dataDir: string) {
    this.#dataDir = dataDir;
  }

  /** A mark that exists stays as it is. */
  async add(kind: MarkKind, tag: string): Promise<void> {
    const Name = containerName(this.#dataDir, `${kind}-${tag.replace(/^agentbox-/, "").replace(":", "-")}`);
    const Labels = {
      [LABEL.instance]: this.#dataDir,
      [LABEL.role]: ROLE,
      [MARK.tag]: tag,
      [MARK.kind]: kind,
      [MARK.at]: String(Date.now()),
    };
    await this.#connection.use(({ docker }) => docker.createVolume({ Name, Labels }));
  }

  /** Those of every installation. */
  list(): Promise<Mark[]> {
    return this.#connection.use(async ({ docker }) => {
      const { Volumes } = await docker.listVolumes({ filters: { label: [`${LABEL.role}=${ROLE}`] } });
      return (Volumes ?? []).map(({ Name, Labels }) => ({
        volume: Name,
        instance: Labels[LABEL.instance] ?? "",
        tag: Labels[MARK.tag] ?? "",
        kind: Labels[MARK.kind] ?? "",
        at: Number(Labels[MARK.at]),
      }));
    });
  }

  async drop({ volume }: Mark): Promise<void> {
    await this.#connection.use(({ docker }) => tolerating([404], docker.getVolume(volume).remove()));
  }

  /** Whether any container, running or not, is made from the image or from one built on it. */
  hasContainers(tag: string): Promise<boolean> {
    return this.#connection.use(
      async ({ docker }) => (await docker.listContainers({ all: true, filters: { ancestor: [tag] } })).length > 0,
    );
  }

  /** Never by force, so that the engine refuses an image which a container uses. */
  async removeImage(tag: string): Promise<void> {
    await this.#connection.use(({ patient }) => tolerating([404, 409], patient.getImage(tag).remove()));
  }
}
