// Included before each of QuickJS's C files, so that deep recursion throws and does not trap.
//
// WebAssembly has two stacks: the machine's, whose end is a trap, and one in linear memory. QuickJS can only
// watch the second, which a function with few variables never moves. So each function that recurses
// reserves some of it here.

// Most such functions check the depth themselves, by taking this address.
#define __builtin_frame_address(level) __builtin_alloca(96)

// The parser's functions leave the check to `next_token`, which each of them calls. Pasting the
// first token of the argument tells those calls from the function's own definition.
#define next_token(argument) next_token_##argument)
#define next_token_JSParseState unpadded_next_token(JSParseState
#define next_token_s (({ char pad[96]; __asm__ volatile("" : : "r"(pad)); }), unpadded_next_token(s)
