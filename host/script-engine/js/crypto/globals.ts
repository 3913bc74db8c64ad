import { defineLazily } from "../core/define.ts";

defineLazily("crypto", ["crypto", "CryptoKey"]);
