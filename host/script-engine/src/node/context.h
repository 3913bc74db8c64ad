// Included before each of QuickJS's C files, so that context.rs can carry a context from `await` to what follows it.
//
// QuickJS's promise hooks do not run around the reactions of a promise. These two do, once context.rs has set them.

__attribute__((weak)) int (*then_hook)(void *then, void *ctx, unsigned long long promise, const void *handlers,
                                       const void *resolvers);
__attribute__((weak)) int (*enqueue_hook)(void *ctx, void *job, int count, const void *arguments);

// As in recursion.h, pasting the first token of the arguments tells a call from the function's own definition.
#define perform_promise_then(first, ...) perform_promise_then_##first, __VA_ARGS__)
#define perform_promise_then_JSContext unhooked_then(JSContext
#define perform_promise_then_ctx hooked_then(ctx
#define hooked_then(...) (then_hook ? then_hook(unhooked_then, __VA_ARGS__) : unhooked_then(__VA_ARGS__))

#define JS_EnqueueJob(first, ...) JS_EnqueueJob_##first, __VA_ARGS__)
#define JS_EnqueueJob_JSContext (JS_EnqueueJob)(JSContext
#define JS_EnqueueJob_fre (JS_EnqueueJob)(fre
#define JS_EnqueueJob_ctx (enqueue_hook ? (__typeof__(JS_EnqueueJob) *)enqueue_hook : JS_EnqueueJob)(ctx
