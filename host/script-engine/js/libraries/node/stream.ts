import Stream from "readable-stream/lib/stream.js";
import { addWebAdapters } from "../../node/web-adapters.ts";

addWebAdapters(Stream);

export default Stream;
