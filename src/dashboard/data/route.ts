import { useEffect, useState } from "preact/hooks";
import { isBatchId } from "../../contract/batch-id.js";

export type UrlQuery = Record<string, string | undefined>;

/** `#/page/id?query`. It lies in the fragment, so the server has one page to serve and every view has a link. */
export interface Route {
  page: string;
  id: string | undefined;
  query: UrlQuery;
}

function readRoute(): Route {
  const [path = "", search] = location.hash.replace(/^#\/?/, "").split("?");
  const [page = "", id] = path.split("/");
  return { page, id, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(readRoute);
  useEffect(() => {
    const follow = (): void => setRoute(readRoute());
    addEventListener("hashchange", follow);
    follow();
    return (): void => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

export function linkTo(path: string, query: UrlQuery = {}): string {
  const search = new URLSearchParams(Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]));
  return `#/${path}${search.size > 0 ? `?${search}` : ""}`;
}

export function updateUrlQuery(change: UrlQuery): void {
  const { page, query } = readRoute();
  location.replace(linkTo(page, { ...query, ...change }));
}

/** The page of a task, a check or a batch. */
export const linkToTaskOrBatch = (id: string): string =>
  linkTo(`${isBatchId(id) ? "plan" : "task"}/${encodeURIComponent(id)}`);

export const goTo = (link: string): void => location.assign(link);
