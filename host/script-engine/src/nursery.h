// Included before each of QuickJS's C files, so that its small blocks come from nursery.rs while that is open.
//
// QuickJS would sort them into arenas by size, and so spread a small step's blocks over dozens of pages.

__attribute__((weak)) unsigned nursery_quota;

// As in recursion.h, pasting the first token of the arguments tells a call from the function's own definition.
#define js_arena_malloc(first, ...) js_arena_malloc_##first, __VA_ARGS__)
#define js_arena_malloc_JSRuntime (js_arena_malloc)(JSRuntime
#define js_arena_malloc_rt (nursery_quota ? arena_malloc_large : js_arena_malloc)(rt
