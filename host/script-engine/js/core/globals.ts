/** The globals that QuickJS lacks. */
import "../web/globals.ts";
import "../fetch/globals.ts";
import "../crypto/globals.ts";
import "../intl/globals.ts";
import "../node/globals.ts";
