import { escapeCell } from "./table.js";

/** What makes a spreadsheet take a cell for a formula. */
const FORMULA = /^([\t\r\n]|\s*[=+\-@])/;

function csvCell(value: unknown): string {
  if (typeof value === "number") return String(value);
  const text = String(value ?? "");
  const safe = escapeCell(FORMULA.test(text) ? `'${text}` : text);
  // Some spreadsheets split at a semicolon too.
  return /[",;]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

export const formatCsvRow = (values: unknown[]): string => values.map(csvCell).join(",");
