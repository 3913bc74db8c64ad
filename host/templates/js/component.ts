// What jco builds. The step itself is in step.ts.
import { component } from "./sdk/component.ts";
import * as script from "./step.ts";

export const { step, meta } = component(script);
