/** QuickJS does not keep the last match, and keeping it would slow every one. Reading it must not give undefined. */
for (const name of "$1 $2 $3 $4 $5 $6 $7 $8 $9 $_ $& $+ $` $' input lastMatch lastParen leftContext rightContext".split(
  " ",
)) {
  Object.defineProperty(RegExp, name, {
    get(): never {
      throw new TypeError(`wasmstep lacks RegExp.${name}; use what match() or exec() returns`);
    },
    configurable: true,
  });
}
