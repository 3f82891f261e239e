// A process of its own, so that the long-lived supervisor never holds the config parser or the image builder.
import { surviveClosedPipes } from "../output.js";
import { onParentGone, reportToParent } from "./child.js";
import { prepare } from "./prepare.js";

surviveClosedPipes();
onParentGone(() => process.exit());
await reportToParent(prepare(process.argv[2]));
process.exit();
