import { expect, test } from "vitest";
import { gitUrlHostAndPath } from "../../../dist/client/checkout/repository-key.js";
import { isUploadModeEnabled } from "../../../dist/client/upload-mode-setting.js";

test.each([
  "https://forge.example/Team/app.git",
  "https://ci:token@forge.example:8443/team/app/",
  "ssh://git@forge.example:2222/team/app.git",
  "git@forge.example:team/app.git",
  "forge.example:/team/app",
])("%s names the same project as its other addresses", (url) => {
  expect(gitUrlHostAndPath(url)).toBe("forge.example/team/app");
});

test.each(["/srv/app", "../app", "file:///srv/app", "C:\\code\\app", "C:/code/app", ""])("%j is no address", (url) => {
  expect(gitUrlHostAndPath(url)).toBeUndefined();
});

test("the option decides on uploads, then the variable, then a login", () => {
  expect(isUploadModeEnabled(false, { AGENTBOX_UPLOAD: "1" }, true)).toBe(false);
  expect(isUploadModeEnabled(undefined, { AGENTBOX_UPLOAD: "TRUE " }, false)).toBe(true);
  expect(isUploadModeEnabled(undefined, { AGENTBOX_UPLOAD: "0" }, true)).toBe(false);
  expect(isUploadModeEnabled(undefined, { AGENTBOX_UPLOAD: "" }, true)).toBe(true);
  expect(isUploadModeEnabled(undefined, {}, false)).toBe(false);
  expect(() => isUploadModeEnabled(undefined, { AGENTBOX_UPLOAD: "maybe" }, false)).toThrow(/must be 1 or 0/);
});
