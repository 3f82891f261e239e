const crlf = (text) => text.replaceAll("\n", "\r\n");

/** The ways in which editors and shells turn a text into a file. */
export const SAVED_AS = {
  "UTF-8": (text) => Buffer.from(text),
  "UTF-8 with a byte-order mark and CRLF": (text) => Buffer.from(`\ufeff${crlf(text)}`),
  "UTF-16 LE with CRLF": (text) => Buffer.from(`\ufeff${crlf(text)}`, "utf16le"),
  "UTF-16 BE": (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
};
