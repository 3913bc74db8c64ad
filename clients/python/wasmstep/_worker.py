"""Takes tasks, runs their handlers and reports how they ended."""

import asyncio
import inspect
import logging
import random
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wasmstep import _json
from wasmstep._error import WasmstepError
from wasmstep._export import PermanentError
from wasmstep.api import WorkerTask

if TYPE_CHECKING:
    from wasmstep._async_client import AsyncClient

# An aborted take may lose its tasks until they lapse, so `close` waits for the take. A short poll keeps that quick.
_TAKE_WAIT = "1s"
_HEARTBEAT_SECONDS = 3
_CALL_SECONDS = 10
_REPORT_SECONDS = 60

log = logging.getLogger("wasmstep")


class TaskContext:
    """A task's fields, as attributes in snake case, and by the API's keys as items."""

    def __init__(self, task: WorkerTask) -> None:
        self._task: Mapping[str, Any] = task
        self.id, self.name, self.config, self.tenant = task["id"], task["name"], task["config"], task["tenant"]
        self.run_id, self.workflow_id, self.step_id = task["runId"], task["workflowId"], task["stepId"]
        self.attempt, self.idempotency_key = task["attempt"], task["idempotencyKey"]
        self.cancelled = threading.Event()
        """Set when the run is cancelled, or the task has timed out or lapsed. A coroutine is also cancelled."""

    def __getitem__(self, key: str) -> Any:
        return self._task[key]


Handler = Callable[[Any, TaskContext], object]
Handlers = Mapping[str, Handler]


class AsyncWorker:
    """Coroutines run on the event loop, and other handlers each in a thread."""

    def __init__(self, client: "AsyncClient", poller: "AsyncClient", handlers: Handlers, concurrency: int) -> None:
        """`poller` repeats nothing. It is for takes and heartbeats, which come again anyway."""
        if not handlers or not all(map(callable, handlers.values())):
            raise TypeError('`work` takes a function for each task\'s name, as in work({"saveRows": save_rows})')
        if concurrency < 1:
            raise ValueError("`concurrency` has to be at least 1")
        self._client, self._poller, self._handlers = client, poller, dict(handlers)
        self._threads = ThreadPoolExecutor(concurrency, "wasmstep-task")
        self._is_closing, self._handling, self._has_room = False, 0, asyncio.Event()
        self._drained = asyncio.create_task(self._take_all(concurrency))

    async def join(self) -> None:
        """Waits until the worker has been closed."""
        await asyncio.shield(self._drained)

    async def close(self) -> None:
        """Takes no more tasks, and returns once those that it has are reported."""
        self._is_closing = True
        await self.join()

    async def _take_all(self, concurrency: int) -> None:
        held: set[asyncio.Task[None]] = set()
        names, last_error = list(self._handlers), None

        def room() -> int:
            # The next tasks are taken while the last are being reported, unless reports pile up.
            return min(concurrency - self._handling, 2 * concurrency - len(held))

        def release(job: "asyncio.Task[None]") -> None:
            held.discard(job)
            self._has_room.set()

        while not self._is_closing:
            try:
                async with asyncio.timeout(_CALL_SECONDS):
                    taken = await self._poller.take_tasks(names=names, max=room(), wait=_TAKE_WAIT)
                for task in taken["tasks"]:
                    self._handling += 1
                    held.add(job := asyncio.create_task(self._perform(task)))
                    job.add_done_callback(release)
                last_error = None
            except Exception as error:
                if repr(error) != last_error:
                    self._warn("take tasks", error)
                last_error = repr(error)
                await asyncio.sleep(random.uniform(0.25, 0.75))
            while not room():
                self._has_room.clear()
                await self._has_room.wait()
        await asyncio.gather(*held)
        self._threads.shutdown(wait=False)
        await self._poller.close()

    async def _perform(self, task: WorkerTask) -> None:
        ctx = TaskContext(task)
        heartbeats = asyncio.create_task(self._keep(ctx))
        try:
            output, failure = None, None
            try:
                output = await self._handle(task["input"], ctx, heartbeats)
            except (Exception, SystemExit) as error:
                failure = error
            finally:
                self._handling -= 1
                self._has_room.set()
            async with asyncio.timeout(_REPORT_SECONDS):
                await (self._finish(ctx.id, output) if failure is None else self._fail(ctx.id, failure))
        except (WasmstepError, TimeoutError) as error:
            if not _is_gone(error):
                self._warn(f"report step {ctx.step_id} of run {ctx.run_id}", error)
        finally:
            heartbeats.cancel()

    def _warn(self, call: str, error: Exception) -> None:
        why = f"{self._client.url} did not answer in time" if isinstance(error, TimeoutError) else _message(error)
        log.warning("wasmstep worker: cannot %s: %s", call, why)

    async def _handle(self, input: Any, ctx: TaskContext, heartbeats: "asyncio.Task[None]") -> object:
        handler = self._handlers[ctx.name]
        if inspect.iscoroutinefunction(handler):
            output: object = handler(input, ctx)
        else:
            # Nothing can stop a thread, so the task is reported only once its handler has returned.
            output = await asyncio.get_running_loop().run_in_executor(self._threads, _call, handler, input, ctx)
        if not inspect.isawaitable(output):
            return output
        job = asyncio.ensure_future(output)
        heartbeats.add_done_callback(lambda _: job.cancel())
        await asyncio.wait([job])
        if job.cancelled():
            raise RuntimeError("the task was cancelled")
        return job.result()

    async def _keep(self, ctx: TaskContext) -> None:
        """Sends heartbeats, and returns when the task is no longer wanted."""
        pause: float = _HEARTBEAT_SECONDS
        while not ctx.cancelled.is_set():
            await asyncio.sleep(pause)
            began = time.monotonic()
            try:
                await asyncio.wait_for(self._poller.keep_task(ctx.id), _CALL_SECONDS)
            except (WasmstepError, TimeoutError) as error:
                if _is_gone(error):
                    ctx.cancelled.set()
            # A server that has stalled finds a heartbeat waiting when it goes on.
            pause = began + _HEARTBEAT_SECONDS - time.monotonic()

    async def _finish(self, task: str, output: object) -> None:
        try:
            await self._client.finish_task(task, output)
        except (TypeError, ValueError, RecursionError, WasmstepError) as error:
            if isinstance(error, WasmstepError) and error.code not in ("invalid_input", "too_large"):
                raise
            await self._fail(task, PermanentError(f"the handler's output cannot be stored: {error}"))

    async def _fail(self, task: str, error: BaseException) -> None:
        data = {}
        for name, value in vars(error).items():
            with suppress(TypeError, ValueError, RecursionError):
                is_own = not name.startswith("_") and name not in ("message", "permanent")
                if is_own and len(_json.write(value)) <= _MAX_FIELD:
                    data[name] = value
        permanent = isinstance(error, PermanentError) or getattr(error, "permanent", None) is True
        await self._client.fail_task(task, message=_message(error), permanent=permanent, data=data or None)


# The host keeps no more of a failure, and would refuse a report that is far larger.
_MAX_FIELD = 16_384


def _call(handler: Handler, input: Any, ctx: TaskContext) -> object:
    try:
        return handler(input, ctx)
    except StopIteration as error:
        # An asyncio future refuses this exception, and would never be done.
        raise RuntimeError("the handler raised StopIteration") from error


def _is_gone(error: Exception) -> bool:
    return isinstance(error, WasmstepError) and error.code == "not_waiting"


def _message(error: BaseException) -> str:
    return (str(error) or type(error).__name__)[:_MAX_FIELD].encode(errors="replace").decode()
