// uPlot throws while it loads if the browser's language is no valid tag, as with WebKit under `LANG=C`, and the page
// would stay blank. The page is in English anyway.
Object.defineProperty(navigator, "language", { value: "en" });
