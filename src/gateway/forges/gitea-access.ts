import { z } from "zod";
import type { ApiSession } from "./api-session.js";
import type { WriteAccess } from "./forge-interface.js";
import { allowsWriting, authorSchema, canWriteSchema, idSchema, type Repository } from "./shared-response-schemas.js";

const teamSchema = z
  .object({
    id: idSchema,
    permission: z.string(),
    units_map: z.object({ "repo.code": z.string().optional() }).nullish(),
  })
  .transform(({ id, permission, units_map }) => ({
    id,
    canWrite: units_map ? allowsWriting(units_map["repo.code"]) : allowsWriting(permission),
    /** Whether a member's permission for the repository shows that. */
    showsInPermission: allowsWriting(permission),
  }));
type Team = z.output<typeof teamSchema>;

/**
 * Who may write to a Gitea repository. No one call says so. Only the repository's admins may ask for another person's
 * permission, and the answer leaves out teams whose access is set per unit. The possible assignees are open to any reader
 * and include every writer, but also the members of teams that may only read.
 */
export class GiteaWriteAccessChecker {
  readonly #api: ApiSession;
  readonly #path: string;
  #assignees: string[] | undefined;
  #teams: Team[] | "hidden" | undefined;

  constructor(api: ApiSession, { path }: Repository) {
    this.#api = api;
    this.#path = path;
  }

  async of(login: string): Promise<WriteAccess> {
    this.#assignees ??= await this.#api.get(z.array(authorSchema), `${this.#path}/assignees`);
    if (!this.#assignees.includes(login)) return "no";
    this.#teams ??= await this.#readTeams();
    const teams = this.#teams;
    if (teams !== "hidden" && teams.every(({ canWrite }) => canWrite)) return "yes";

    const permitted = await this.#permission(login);
    if (permitted === "yes") return "yes";
    if (teams === "hidden") return "unknown";
    let access: WriteAccess = permitted;
    for (const team of teams) {
      if (!team.canWrite || (team.showsInPermission && permitted === "no")) continue;
      const member = await this.#membership(team, login);
      if (member === "yes") return "yes";
      if (member === "unknown") access = "unknown";
    }
    return access;
  }

  async #readTeams(): Promise<Team[] | "hidden"> {
    const answer = await this.#api.send("GET", `${this.#path}/teams`);
    // This is the answer for a repository that belongs to a person.
    if (answer.status === 405) return [];
    return answer.status === 403 ? "hidden" : this.#api.read(z.array(teamSchema), answer);
  }

  async #permission(login: string): Promise<WriteAccess> {
    const answer = await this.#api.send("GET", `${this.#path}/collaborators/${login}/permission`);
    if (answer.status === 403) return "unknown";
    return this.#api.read(canWriteSchema, answer) ? "yes" : "no";
  }

  /** Only a team's members may ask. Those outside the organisation get a 404 for every team, as if for "no". */
  async #membership({ id }: Team, login: string): Promise<WriteAccess> {
    const answer = await this.#api.send("GET", `teams/${id}/members/${login}`);
    if (answer.status === 403) return "unknown";
    if (answer.status === 404) return (await this.#api.find(teamSchema, `teams/${id}`)) ? "no" : "unknown";
    return this.#api.read(authorSchema, answer) === login ? "yes" : "no";
  }
}
