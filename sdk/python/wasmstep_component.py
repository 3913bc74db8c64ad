"""The module that componentize-py wraps. It is imported once, when the step is built."""

import sys
import traceback
from importlib import import_module
from io import TextIOWrapper

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.step import Failure

from wasmstep import Context, PermanentError, _json, _stdlib
from wasmstep._export import exported

import_module("step")
if len(exported) != 1:
    raise RuntimeError(f"step.py must have one function with @wasmstep.export(...), and has {len(exported)}")
STEP = exported[0]
DESCRIBED = _json.write(STEP.described)
_stdlib.keep()

# Lines reach the log as they are printed, and are not lost to a timeout.
if isinstance(sys.stdout, TextIOWrapper):
    sys.stdout.reconfigure(line_buffering=True)


class Step(exports.Step):
    """The interface `wasmstep:step/step`."""

    def execute(self, input: str) -> str:
        try:
            return _output(STEP.run(Context(_json.read(input))))
        except PermanentError as error:
            raise _failure(str(error), permanent=True) from None
        except BaseException as error:  # noqa: BLE001 - one that escaped would trap, and lose its message.
            traceback.print_exc()
            raise _failure(f"{type(error).__name__}: {error}", permanent=False) from None
        finally:
            sys.stdout.flush()


class Meta(exports.Meta):
    """The interface `wasmstep:step/meta`."""

    def describe(self) -> str:
        return DESCRIBED


def _output(value: object) -> str:
    try:
        return _json.write(value)
    except (TypeError, ValueError) as error:
        raise PermanentError(f"cannot write the output as JSON: {error}") from None


def _failure(message: str, *, permanent: bool) -> Err[Failure]:
    return Err(Failure(message.encode(errors="replace").decode(), permanent))
