import { defineLazily } from "../core/define.ts";

defineLazily("crypto", ["crypto", "Crypto"]);
defineLazily("crypto/subtle", ["CryptoKey", "SubtleCrypto"]);
