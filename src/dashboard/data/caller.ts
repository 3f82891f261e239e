import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { CallerInfo } from "../../contract/public/dashboard-api.js";

export const CallerContext = createContext<Omit<CallerInfo, "log_version">>({ admin: false });

export function useCaller(): Omit<CallerInfo, "log_version"> {
  return useContext(CallerContext);
}

/** What tells live data that it is out of date. It is no state, since a change need not redraw anything by itself. */
export const dataChangeMarkers = { logVersion: "", actions: 0 };
